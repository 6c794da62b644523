"""The [procedures] section."""

from mnemolog.streams.sections import Section


class ProcedureSettings(Section):
    pass
