"""The [facts] section."""

from mnemolog.streams.sections import Section


class FactSettings(Section):
    pass
