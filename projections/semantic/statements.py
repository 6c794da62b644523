"""What the log holds about facts: dated statements, and records that withdraw them.

Statements with one key share a *line*, and contradict each other by their values alone. A *link*
records that one closes another in some other line. Nothing here says when a fact ended; the
timeline works that out.
"""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, NotRequired, TypedDict, cast

from mnemolog.projections.search.terms import fold
from mnemolog.streams.pseudonyms import Origin, Pseudonyms, random_id
from mnemolog.streams.records import Draft, Record

ASSERTION = "assertion"
ENDING = "ending"
"""Says that a fact has stopped being true, and puts nothing in its place."""
CLOSURE = "closure"
"""What is left of an expired assertion or ending: its place in the line, without text."""
RETRACTION = "retraction"
CANDIDATE = "candidate"
"""A model's claim that has yet to be compared with the owner's facts."""
DECISION = "decision"
READING = "reading"
"""Says that a message was read again, so that what earlier runs drew from it is withdrawn."""

LINK = "link"
"""What comparing a statement with its owner's earlier ones came to. It holds no text."""

STATEMENTS = (ASSERTION, ENDING, CLOSURE)
KINDS = (*STATEMENTS, RETRACTION, CANDIDATE, DECISION, READING, LINK)
PARKED = "parked"


class Link(TypedDict):
    closings: list[tuple[str, str]]
    """Each is a statement's identity, and the id of a fact that it closes."""
    restates: NotRequired[str]
    """The identity of a paraphrase, which was appended again as evidence for an older fact."""


def link_in(record: Record) -> Link:
    return cast(Link, record.body)


@dataclass(frozen=True, slots=True)
class Triple:
    """A labelled relation between two typed entities."""

    subject: str
    relation: str
    object: str
    subject_type: str | None = None
    object_type: str | None = None


@dataclass(frozen=True, kw_only=True, slots=True)
class Dates:
    """When a claim says that it was true. With no `valid_from`, from when it was made."""

    valid_from: int | None = None
    valid_to: int | None = None
    latest: int | None = None
    """For a vague date such as "last year": it began before this."""
    current: bool = False
    """Whether it was also said to hold at the time of speaking."""
    zone: int = 0
    """The speaker's offset from UTC, in seconds."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Claim:
    """One thing that a caller or a decider holds to be so."""

    text: str
    key: str | None = None
    value: str | None = None
    """Claims with one key and value are one fact. By default, the wording."""
    facet: str = ""
    """Of a key's values, those in different facets can hold together: a city and a country."""
    replaces: bool = True
    """Whether it closes the values in the other facets too."""
    ends: bool = False
    category: str | None = None
    triples: tuple[Triple, ...] = ()
    dates: Dates = Dates()
    gist: Mapping[str, Any] | None = None
    """What the rules read in it, for comparing it with other statements."""
    is_answer: bool = False
    """Whether it has words of the turn before."""


@dataclass(frozen=True, slots=True)
class Source:
    """A user's message, as one decider reads it."""

    event: Record
    pseudonyms: Pseudonyms
    decider: str
    run: int = 0
    """When the re-derivation that reads it began, or 0 for the first reading."""

    @property
    def user(self) -> str:
        return str(self.event.body["user"])

    @property
    def speaker(self) -> str | None:
        """Its speaker's name, unless that is just the user's."""
        name = (self.event.body.get("name") or "").strip()
        return None if fold(name) in ("", "user", fold(self.user)) else name

    def draft(self, kind: str, place: object, body: Mapping[str, Any]) -> Draft:
        """A record that rests on the message. Reading it twice gives the same identity."""
        event = self.event
        return Draft(
            kind=kind,
            stream=event.owner,
            owner=event.owner,
            identity=self.pseudonyms(kind, event.identity, self.run, place),
            origins=event.origins,
            time=event.time,
            # We knew it once we were told, however long the decider took.
            recorded_at=None if self.run else event.recorded_at,
            body={"source": event.identity, "run": self.run, "decider": self.decider, **body},
        )


def stated(
    pseudonyms: Pseudonyms,
    claim: Claim,
    user: str | None,
    ttl: int | None = None,
    identity: str = "",
) -> Draft:
    """A caller's own assertion."""
    owner, identity = pseudonyms.owner(user), identity or random_id()
    body = _body(pseudonyms, claim, user, None)
    origins = (fact_origin(pseudonyms, body["id"], identity, user),)
    return Draft(
        kind=ASSERTION,
        stream=owner,
        owner=owner,
        identity=identity,
        origins=origins,
        body=body,
        ttl=ttl,
    )


def derived(
    source: Source, claim: Claim, place: int, kind: str = ASSERTION, context: Sequence[Record] = ()
) -> Draft:
    """The claim at this place in a message. `context` is whatever else its words came from."""
    event, pseudonyms = source.event, source.pseudonyms
    body = _body(pseudonyms, claim, source.user, source.speaker)
    if source.speaker:
        body["text"] = f"{source.speaker}: {claim.text}"
    body["order"] = [event.recorded_at, event.offset, place]
    origins = (*event.origins, *(origin for record in context for origin in record.origins))
    if claim.ends:
        said = {name: body[name] for name in ("gist", "user", "speaker") if name in body}
        return replace(source.draft(ENDING, place, ending(body, body) | said), origins=origins)
    body["sources"] = [r.body["id"] for r in (event, *context) if r.kind == event.kind]
    body["tenant"] = pseudonyms.tenant_name
    draft = source.draft(kind, place, body)
    own = fact_origin(pseudonyms, body["id"], draft.identity, source.user, event.origin.since)
    return replace(draft, origins=tuple(dict.fromkeys((own, *origins))))


def link(statement: Record | Draft, body: Link) -> Draft:
    """It goes with its statement. The other side of each closing counts only while it is there."""
    return Draft(
        kind=LINK,
        stream=statement.stream,
        owner=statement.owner,
        identity=f"{LINK}{statement.identity}",
        origins=statement.origins,
        time=statement.time,
        recorded_at=statement.recorded_at,
        body=body,
    )


def ending(claim: Mapping[str, Any], ended: Mapping[str, Any]) -> dict[str, Any]:
    """The body that ends one fact, at the time of a claim."""
    when = {name: claim[name] for name in ("order", *Dates.__slots__) if name in claim}
    return when | {"line": ended["line"], "ends": ended["id"]}


def fact_origin(
    pseudonyms: Pseudonyms, id: str, identity: str, user: str | None, since: int | None = None
) -> Origin:
    """Every assertion of a fact has one ref, so that forgetting the fact's id takes them all."""
    origin = pseudonyms.origin(id, id=id, user=user, time=since)
    return origin.replace(others=(*origin.others, pseudonyms("id", identity)))


def retraction(assertions: Sequence[Record], after: int | None, before: int | None) -> Draft:
    """Withdraws the assertions of one fact that start between two instants."""
    first = assertions[0]
    return Draft(
        kind=RETRACTION,
        stream=first.stream,
        owner=first.owner,
        identity=random_id(),
        origins=(first.origin,),
        body={
            "id": first.body["id"],
            "after": after,
            "before": before,
            "sources": sorted({r.body["source"] for r in assertions if "source" in r.body}),
        },
    )


def wording(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


def _body(
    pseudonyms: Pseudonyms, claim: Claim, user: str | None, speaker: str | None
) -> dict[str, Any]:
    id = pseudonyms("fact", user, speaker, claim.key, claim.value or wording(claim.text))
    optional = {
        "key": claim.key,
        "speaker": speaker,
        "facet": claim.facet and pseudonyms("facet", user, claim.facet),
        "replaces": claim.replaces,
        "gist": claim.gist,
        "category": claim.category,
        "triples": [asdict(triple) for triple in claim.triples],
        **asdict(claim.dates),
    }
    return {
        "id": id,
        "line": id if claim.key is None else pseudonyms("line", user, speaker, claim.key),
        "text": claim.text,
        "user": user,
        **{
            name: value
            for name, value in optional.items()
            if value or (value == 0 and name.startswith("valid"))  # 1970 is a date like any other
        },
    }
