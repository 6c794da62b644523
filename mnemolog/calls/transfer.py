"""transfer."""

from mnemolog.calls.call import Calls


class TransferCalls(Calls):
    pass
