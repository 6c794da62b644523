"""Hybrid search over documents of any tier."""
