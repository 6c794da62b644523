"""Everything that a Memory can do, a group of calls to a file."""

from mnemolog.calls.checkpoints import CheckpointCalls
from mnemolog.calls.context import ContextCalls
from mnemolog.calls.episodes import EpisodeCalls
from mnemolog.calls.erasures import ErasureCalls
from mnemolog.calls.facts import FactCalls
from mnemolog.calls.items import ItemCalls
from mnemolog.calls.keys import KeyCalls
from mnemolog.calls.lookup import LookupCalls
from mnemolog.calls.operations import OperationCalls
from mnemolog.calls.pages import PageCalls
from mnemolog.calls.procedures import ProcedureCalls
from mnemolog.calls.recall import RecallCalls
from mnemolog.calls.replay import ReplayCalls
from mnemolog.calls.retention import RetentionCalls
from mnemolog.calls.threads import ThreadCalls
from mnemolog.calls.transfer import TransferCalls
from mnemolog.home import Home
from mnemolog.streams.labels import Labels


class AllCalls(
    EpisodeCalls,
    RecallCalls,
    LookupCalls,
    FactCalls,
    ProcedureCalls,
    ThreadCalls,
    ReplayCalls,
    ErasureCalls,
    PageCalls,
    ContextCalls,
    CheckpointCalls,
    ItemCalls,
    TransferCalls,
    KeyCalls,
    RetentionCalls,
    OperationCalls,
):
    pass


class LocalCalls(AllCalls):
    """The calls of one tenant on an open home, for code that runs on the home's own loop."""

    def __init__(self, home: Home, tenant: str) -> None:
        self._home = home
        self._labels = Labels(home.hasher, tenant)
