"""The [model] section."""

from mnemolog.streams.sections import Section


class ModelSettings(Section):
    pass
