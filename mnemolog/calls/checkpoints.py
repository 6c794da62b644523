"""checkpoints."""

from mnemolog.calls.call import Calls


class CheckpointCalls(Calls):
    pass
