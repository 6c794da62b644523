"""retention."""

from mnemolog.calls.call import Calls


class RetentionCalls(Calls):
    pass
