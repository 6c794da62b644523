"""pages."""

from mnemolog.calls.call import Calls


class PageCalls(Calls):
    pass
