"""Builds the prompt for one model call. Everything here is pure; the `context` call reads."""
