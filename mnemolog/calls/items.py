"""items."""

from mnemolog.calls.call import Calls


class ItemCalls(Calls):
    pass
