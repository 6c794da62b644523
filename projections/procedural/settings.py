"""The [procedures] section."""

from mnemolog.streams.sections import Section
from mnemolog.streams.times import Duration


class ProcedureSettings(Section):
    abandon_after: Duration = "7d"
    """A task that was silent for this long was abandoned, and what follows is a new attempt."""
    scripts: bool = True
    """Whether the home's model, if it has one, writes procedures out as prose."""
