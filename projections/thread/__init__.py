"""The thread tier: the working state of a conversation."""

from mnemolog.projections.thread.checkpoints import CHECKPOINTS
from mnemolog.projections.thread.closing import MARKERS
from mnemolog.projections.thread.state import STATES

PROJECTIONS = (MARKERS, STATES, CHECKPOINTS)
