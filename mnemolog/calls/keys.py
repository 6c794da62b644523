"""keys."""

from mnemolog.calls.call import Calls


class KeyCalls(Calls):
    pass
