"""Weaves the spans of whole traces into their threads, as drafts of events."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from mnemolog.home import Home
from mnemolog.projections import dead_letters, episodic
from mnemolog.projections.procedural.runs import TASK_EVENTS
from mnemolog.projections.store.snapshot import ReadSnapshot
from mnemolog.projections.thread.members import MEMBER
from mnemolog.projections.traces import otlp
from mnemolog.projections.traces.spans import Span
from mnemolog.streams.errors import InvalidInput, describe
from mnemolog.streams.events import Event
from mnemolog.streams.log import EPISODES, TRACES, Entry, Partition
from mnemolog.streams.pseudonyms import Pseudonyms
from mnemolog.streams.records import Draft, Record, encode
from mnemolog.streams.times import to_datetime
from mnemolog.traces import conventions, tasks
from mnemolog.traces.conversation import Conversation, Step, key_of
from mnemolog.traces.trace import Trace, Whose

_STARTS, _RUNS, _RETURNS, _ENDS = range(4)


class Weaver:
    """For one batch, whose later traces see what the earlier ones have added."""

    def __init__(self, home: Home, snapshot: ReadSnapshot) -> None:
        self.drafts: list[Draft] = []
        self._home = home
        self._snapshot = snapshot
        self._conversations: dict[tuple[str, str | None, str], Conversation] = {}

    async def weave(self, trace: Trace, waiting: Sequence[Span]) -> list[Span]:
        """Returns the spans that are done with. The others have become dead letters."""
        outermost = {span["id"]: span for span in trace.tasks()}
        done = {span["id"]: span for span in waiting}
        uses: dict[str, tuple[Step, conventions.Exchange]] = {}
        faults: dict[str, str] = {}
        for moment, span in _in_order([*(outermost | done).values()]):
            conversation = await self._conversation(trace.tenant, trace.whose(span))
            with _noting(faults, span):
                if span["id"] in done and span["role"] == "tool":
                    _use_tool(conversation, span, moment, uses)
                elif span["id"] in done and trace.speaks(span):
                    _converse(conversation, span, moment)
            if span["id"] in outermost:
                _mark(conversation, span, moment)
            for step in conversation.added:
                with _noting(faults, span):
                    self.drafts.append(self._draft(step, trace, span))
            conversation.added.clear()
        for id in faults.keys() & done.keys():
            self.drafts.append(self._letter(trace, done.pop(id), faults[id]))
        self.drafts += self._members(trace)
        for span in done.values():
            if (whose := trace.whose(span)).user is None:
                span["unowned_in"] = whose.thread
        return [*done.values()]

    async def _conversation(self, tenant: str, whose: Whose) -> Conversation:
        user, thread, _ = whose
        if known := self._conversations.get((tenant, user, thread)):
            return known
        pseudonyms, repository = Pseudonyms(self._home.hasher, tenant), self._home.repository
        stream, owners = pseudonyms("thread", thread), ("", user and pseudonyms.owner(user))
        shown = (await self._snapshot.stream(EPISODES, stream)).of_kind(episodic.EVENT)
        stored = await repository.streams.read(EPISODES, stream, self._snapshot.ends)
        identities = {record.identity for record in stored}

        def is_stored(id: str) -> bool:
            return any(pseudonyms("event", name, thread, id) in identities for name in {user, None})

        def is_erased(id: str, time: int) -> bool:
            ref = pseudonyms("event", user, thread, id)
            origin = pseudonyms.origin(ref, id=id, user=user, thread=thread, time=time)
            return repository.hidden.covers([origin])

        steps = (_step(record) for record in shown if record.owner in owners)
        known = self._conversations[tenant, user, thread] = Conversation(
            steps, is_stored, is_erased
        )
        return known

    def _draft(self, step: Step, trace: Trace, span: Span) -> Draft:
        whose = trace.whose(span)
        # Where a trace has several users and the span none, it goes with each of them.
        place = whose._asdict() | {"about": [] if whose.user else trace.users}
        fields = step.fields | place | {"time": to_datetime(step.time)}
        # A run of no user would be shown to every user.
        if step.type in TASK_EVENTS and not (span["teaches"] and whose.user):
            fields["extract"] = False
        draft = episodic.to_draft(Event.parse(fields), Pseudonyms(self._home.hasher, trace.tenant))
        if len(encode(draft)) > (limit := self._home.repository.log.max_bytes[EPISODES]):
            raise InvalidInput(f"too large: the brokers take {limit:,} bytes")
        # Any span may repeat what its trace began with, so an erasure since then covers all.
        since = 0 if step.is_history else trace.since
        return replace(draft, origins=tuple(one.replace(since=since) for one in draft.origins))

    def _members(self, trace: Trace) -> Iterator[Draft]:
        """A user who is named only after their trace was stored gains the thread that it went to."""
        pseudonyms = Pseudonyms(self._home.hasher, trace.tenant)
        for thread in {span["unowned_in"] for span in trace.spans.values() if "unowned_in" in span}:
            for user in trace.users:
                identity = pseudonyms(MEMBER, user, thread, trace.id)
                origin = pseudonyms.origin(identity, user=user, thread=thread, time=trace.since)
                yield Draft(
                    kind=MEMBER,
                    stream=origin.thread,
                    identity=identity,
                    origins=(origin,),
                    owner=origin.user,
                    body={},
                )

    def _letter(self, trace: Trace, span: Span, reason: str) -> Draft:
        """It names whom its trace does. Its history may be older than any erasure of theirs."""
        home, (user, thread, agent) = self._home, trace.whose(span)
        names = {"tenant": trace.tenant, "user": user, "thread": thread}
        named = span | {"user": user, "agent": agent, "thread": thread, "is_session": False}
        entry = Entry(0, span["received"], None, otlp.to_json(otlp.to_request(named), names))
        limits, ingress = home.repository.log.max_bytes, Partition(TRACES, 0)
        letter = dead_letters.to_draft(home.hasher, ingress, entry, reason, limits, part=span["id"])
        origin = partial(Pseudonyms(home.hasher, trace.tenant).origin, letter.identity, time=0)
        own = origin(user=user, thread=thread, agent=agent, about=() if user else trace.users)
        return replace(letter, origins=(*letter.origins, own))


@contextmanager
def _noting(faults: dict[str, str], span: Span) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # whatever one span holds, the stream goes on
        faults.setdefault(span["id"], describe(error))


def _in_order(spans: Sequence[Span]) -> list[tuple[int, Span]]:
    """A model's span happens at once. Others begin and end around those that they hold."""
    moments = []
    for span in spans:
        first, last = (_RUNS, _RETURNS) if span["role"] == "tool" else (_STARTS, _ENDS)
        moments.append((span["start"], _RUNS if span["role"] == "model" else first, span))
        moments += [] if span["role"] == "model" else [(span["end"], last, span)]
    # Of two that meet at one instant, what ends there comes before what begins there.
    ordered = sorted(
        moments,
        key=lambda m: (m[0], not (m[1] == _RETURNS and m[2]["start"] < m[0]), m[1], m[2]["end"]),
    )
    return [(moment, span) for _, moment, span in ordered]


def _use_tool(
    conversation: Conversation,
    span: Span,
    moment: int,
    uses: dict[str, tuple[Step, conventions.Exchange]],
) -> None:
    if moment == _RUNS:
        use = conventions.tool_use(span["content"], span["failed"])
        call = conversation.call(span["trace"], span["id"], use.given[0], span["start"])
        uses[span["id"]] = call, use
    else:
        call, use = uses[span["id"]]
        conversation.answer(span["trace"], call, use.made[0], span["end"])


def _converse(conversation: Conversation, span: Span, moment: int) -> None:
    given, made = conventions.exchange(span["content"])
    exchange = conventions.Exchange(given, [] if moment == _STARTS else made)
    conversation.hear(span["trace"], exchange, span["start"], span["end"])


def _mark(conversation: Conversation, span: Span, moment: int) -> None:
    task = conversation.by_task[span["trace"]]
    if not tasks.is_task(span, task):
        return
    conversation.mark(tasks.started(span), span["start"])
    for outcome in [*tasks.outcomes(span, task)] if moment == _ENDS else ():
        conversation.mark(outcome, span["end"])


def _step(record: Record) -> Step:
    if key_of not in record.memo:
        record.memo[key_of] = key_of(record.body)
    return Step(record.body, record.memo[key_of], record.time)
