"""context."""

from mnemolog.calls.call import Calls


class ContextCalls(Calls):
    pass
