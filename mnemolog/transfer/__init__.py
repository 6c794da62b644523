"""Bringing data in from files and message lists, and taking it out again."""
