"""The [pages] section."""

from mnemolog.streams.sections import Section


class PageSettings(Section):
    notes: bool = True
    """Whether the home's model, if it has one, chooses each page's links, tags and context."""
