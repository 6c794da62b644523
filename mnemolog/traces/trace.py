"""What is known of one trace: whose each span is, which are tasks, and how long to wait for more."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from mnemolog.projections.traces.spans import Span, own_thread, since
from mnemolog.streams.lazy import cached_property
from mnemolog.streams.times import SECOND

SHORT_WAIT = 30 * SECOND
LONG_WAIT = 3600 * SECOND

_DEEPEST = 256


class Whose(NamedTuple):
    user: str | None
    thread: str
    agent: str | None


class Trace:
    def __init__(self, spans: Iterable[Span]) -> None:
        self.spans = {span["id"]: span for span in spans}
        listed = [*self.spans.values()]
        self.id, self.tenant, self.since = listed[0]["trace"], listed[0]["tenant"], since(listed)
        self.users = sorted({span["user"] for span in listed if span["user"]})
        self.is_about_agents = any(span["role"] != "other" for span in listed)
        self._has_root = any(span["parent"] is None for span in listed)
        self._has_entry = any(map(_is_entry, listed))

    @property
    def can_be_placed(self) -> bool:
        """Spans with no root and no names could be anybody's, also those of a user who was erased."""
        return bool(self._has_entry or self.users or self._threads)

    def wait(self, waiting: Sequence[Span]) -> int:
        """For how long after its latest span these should wait for more."""
        if not (self._has_root or (self._has_entry and self.users)):
            return SHORT_WAIT if self._has_entry or self.users else LONG_WAIT
        # A tool span that follows its own root has overtaken the model's span too.
        agents = [span for span in self.spans.values() if span["role"] in ("agent", "model")]
        is_early = {span["role"] for span in waiting} == {"tool"} and all(
            span["role"] == "agent" and not span["has_words"] for span in agents
        )
        return SHORT_WAIT if is_early and agents else 0

    def whose(self, span: Span) -> Whose:
        """Each name is the span's own, or its nearest ancestor's, or else the trace's only one."""
        lineage = [*self._lineage(span)]
        user = next((one["user"] for one in lineage if one["user"]), None)
        agent = next((one["agent"] for one in lineage if one["agent"]), None)
        tools = [at for at, one in enumerate(lineage) if one["role"] == "tool"]
        # An agent that runs as a tool may make up a conversation of its own.
        threads = _threads(lineage[tools[-1] if tools else 0 :]) or self._threads
        user = user or (self.users[0] if len(self.users) == 1 else None)
        return Whose(user, threads[0] if threads else own_thread(self.id), agent)

    def speaks(self, span: Span) -> bool:
        """Whether its messages are the conversation's.

        Beneath a tool the user is a program. An agent's span only sums up those of its models.
        """
        if any(one["role"] == "tool" for one in self._lineage(span)):
            return False
        return span["role"] == "model" or not self._has_model_words

    def tasks(self) -> list[Span]:
        """The outermost agents, or with none the root that called a model."""
        outermost = []
        for span in (span for span in self.spans.values() if span["role"] in ("agent", "chain")):
            _, *above = lineage = [*self._lineage(span)]
            # Any step of a graph is a chain, so one whose parent is missing is not yet a task.
            is_sure = span["role"] == "agent" or _is_entry(lineage[-1])
            outermost += [span] * (is_sure and all(one["role"] == "other" for one in above))
        entries = (span for span in self.spans.values() if _is_entry(span))
        return outermost or [span for span in entries if span["role"] == "other"][:1]

    @cached_property
    def _has_model_words(self) -> bool:
        models = (span for span in self.spans.values() if span["role"] == "model")
        return any(span["has_words"] and self.speaks(span) for span in models)

    @cached_property
    def _threads(self) -> list[str]:
        return _threads(sorted(self.spans.values(), key=lambda span: span["start"]))

    def _lineage(self, span: Span) -> Iterator[Span]:
        one: Span | None = span
        for _ in range(_DEEPEST):  # parents may form a ring
            if one is None:
                return
            yield one
            one = self.spans.get(one["parent"] or "")


def _is_entry(span: Span) -> bool:
    return span["parent"] is None or span["is_entry"]


def _threads(spans: Sequence[Span]) -> list[str]:
    ranked = sorted(spans, key=lambda span: span["is_session"])
    return [span["thread"] for span in ranked if span["thread"]]
