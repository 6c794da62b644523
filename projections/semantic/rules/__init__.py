"""The default decider: patterns for what people say about themselves, kept as data."""
