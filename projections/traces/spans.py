"""A span, and the two kinds of record that carry a trace from one batch to the next.

Often only the root span names the user, and it arrives last. So a trace's records count as a thread
of their own, in which no user wrote the spans. Any record that names the user makes that thread
theirs, and an erasure of the user then covers every copy of a span, as it covers replies.
"""

from collections.abc import Sequence
from typing import Any, Literal, NotRequired, TypedDict

from mnemolog.projections.projection import Projection
from mnemolog.streams.log import THREADS
from mnemolog.streams.pseudonyms import Hasher, Origin, Pseudonyms, without_user
from mnemolog.streams.records import Draft

SPAN = "span"
"""One span with its content, until it has become events."""
OUTLINE = "trace-outline"
"""Spans without their content: those that are done with, and those that only name somebody."""
KINDS = (SPAN, OUTLINE)

Role = Literal["model", "tool", "agent", "chain", "other"]

WITH_CONTENT = ("model", "tool", "agent")


class SpanEvent(TypedDict):
    name: str
    attributes: dict[str, Any]


class Content(TypedDict):
    name: str
    error: str
    attributes: dict[str, Any]
    events: list[SpanEvent]


class Span(TypedDict):
    tenant: str
    trace: str
    id: str
    parent: str | None
    is_entry: bool
    """Its parent is in another process."""
    role: Role
    start: int
    end: int
    received: int
    failed: bool
    has_words: bool
    """Whether its messages were captured."""
    user: str | None
    agent: str | None
    thread: str | None
    is_session: bool
    """The thread is a session's id, which gives way to a conversation's."""
    is_confined: bool
    """It came with its user's key. Trace ids can be guessed, so it meets no other key's spans."""
    teaches: bool
    content: NotRequired[Content]
    unowned_in: NotRequired[str]
    """In an outline: the thread to which its events went in no user's name."""


def stream_of(hasher: Hasher, span: Span) -> str:
    sender = span["user"] if span["is_confined"] else None
    return Pseudonyms(hasher, span["tenant"])("trace", sender, span["trace"])


def own_thread(trace: str) -> str:
    """For a trace that names none."""
    return f"trace-{trace}"


def clause_of(stream: str) -> frozenset[str]:
    """Selects every span of a trace."""
    return frozenset([without_user(stream)])


def since(spans: Sequence[Span]) -> int:
    return min(min(span["start"], span["received"]) for span in spans)


def held(hasher: Hasher, span: Span) -> Draft:
    stream = stream_of(hasher, span)
    identity = hasher("span", stream, span["id"])
    return Draft(
        kind=SPAN,
        stream=stream,
        identity=identity,
        origins=_origins(hasher, identity, [span]),
        body=span,
        recorded_at=span["received"],
    )


def outline(hasher: Hasher, spans: Sequence[Span], ttl: int | None) -> Draft:
    stream = stream_of(hasher, spans[0])
    identity = hasher("trace-outline", stream, sorted(span["id"] for span in spans))
    bare = [{name: v for name, v in span.items() if name != "content"} for span in spans]
    origins = _origins(hasher, identity, spans)
    body = {"sources": bare}
    return Draft(
        kind=OUTLINE, stream=stream, identity=identity, origins=origins, body=body, ttl=ttl
    )


def _origins(hasher: Hasher, ref: str, spans: Sequence[Span]) -> tuple[Origin, ...]:
    pseudonyms, stream = Pseudonyms(hasher, spans[0]["tenant"]), stream_of(hasher, spans[0])
    own = pseudonyms.origin(ref, thread=own_thread(spans[0]["trace"]), time=since(spans))
    own = own.replace(thread=stream, others=(own.thread,))
    origins = [own]
    for user, thread, agent in dict.fromkeys((s["user"], s["thread"], s["agent"]) for s in spans):
        named = pseudonyms.origin(ref, user=user, thread=thread, agent=agent, time=own.since)
        origins += [named, own.replace(user=named.user)]
    return tuple(dict.fromkeys(origins))


SPANS = Projection(kinds=KINDS, topic=THREADS, tier="thread")
