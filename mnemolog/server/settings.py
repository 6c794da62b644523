"""The [server] section."""

from mnemolog.streams.sections import Section


class ServerSettings(Section):
    pass
