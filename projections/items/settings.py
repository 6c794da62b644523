"""The [store] section."""

from mnemolog.streams.sections import Section


class StoreSettings(Section):
    pass
