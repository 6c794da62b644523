"""Events, the records that carry them, and the log that keeps them."""
