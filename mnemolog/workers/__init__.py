"""The processes that keep the views, derive from them and enforce retention."""
