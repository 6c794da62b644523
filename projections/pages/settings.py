"""The [pages] section."""

from mnemolog.streams.sections import Section


class PageSettings(Section):
    pass
