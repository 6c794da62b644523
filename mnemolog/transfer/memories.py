"""Facts, pages, store items and state from outside a home, stated again under its own pseudonyms.

They keep their dates, so that an erasure made since then keeps them out.
"""

from dataclasses import replace
from datetime import datetime

from pydantic import BaseModel, Field, ValidationError

from mnemolog.projections.items import items
from mnemolog.projections.pages import revision
from mnemolog.projections.semantic import statements
from mnemolog.projections.semantic.statements import Claim, Dates, Triple
from mnemolog.projections.thread import state
from mnemolog.streams.errors import InvalidInput, explain
from mnemolog.streams.pseudonyms import Pseudonyms
from mnemolog.streams.records import Draft
from mnemolog.streams.times import now, to_instant
from mnemolog.streams.values import Name, check_json
from mnemolog.transfer.messages import Fields


class _Stated(BaseModel):
    text: str = Field(pattern=r"\S", max_length=revision.MAX_PAGE_BYTES)
    user: Name | None
    agent: Name | None = None
    thread: Name | None = None
    key: Name | None = None
    name: Name | None = None
    valid_from: int | None = None
    valid_to: int | None = None
    triples: tuple[Triple, ...] = ()


def imported_fact(
    pseudonyms: Pseudonyms, text: object, time: datetime | None, **whose: object
) -> Draft:
    """One without a date counts as older than any erasure."""
    stated = _checked({"text": text, **whose})
    since = None if time is None else to_instant(time)
    claim = Claim(text=stated.text, dates=Dates(valid_from=since, valid_to=stated.valid_to))
    draft = statements.stated(pseudonyms, claim, stated.user)
    id = draft.origins[0].ref
    origin = pseudonyms.origin(
        id, id=id, user=stated.user, agent=stated.agent, thread=stated.thread, time=since or 0
    )
    identity = pseudonyms("imported", id, stated.agent, stated.thread, since)
    return replace(draft, identity=identity, origins=(origin,))


def restated(pseudonyms: Pseudonyms, line: Fields) -> Draft | None:
    """A line of a readable export. None if it is not in force, or only a backup can carry it."""
    kind, content = line["kind"], line["content"]
    if line.get("in_force") is not True or line.get("derived"):
        return None
    recorded_at = min(to_instant(line["recorded_at"]), now())
    if kind == statements.ASSERTION:
        stated = _checked(content)
        dates = Dates(valid_from=stated.valid_from, valid_to=stated.valid_to)
        claim = Claim(text=stated.text, key=stated.key, triples=stated.triples, dates=dates)
        draft = statements.stated(pseudonyms, claim, stated.user, identity=str(line["version"]))
    elif kind == revision.PAGE:
        draft = _page(pseudonyms, _checked(content))
    elif kind == items.ITEM:
        check_json(content["value"], "value")
        put = items.Put.model_validate(content | {"ttl_s": line.get("ttl_s")})
        draft = items.to_draft(pseudonyms, put, content["user"], None, recorded_at)
    elif kind == state.STATE and "thread" in line:
        check_json(content["value"], "value")
        draft = state.to_draft(pseudonyms, line["thread"], content["user"], content["value"], None)
    else:
        return None
    origins = tuple(origin.replace(since=recorded_at) for origin in draft.origins)
    identity = str(line["version"])
    if not (identity.isascii() and identity.isalnum() and identity == identity.lower()):
        raise InvalidInput("version: not as it was exported")
    return replace(draft, identity=identity, origins=origins, recorded_at=recorded_at, seen=None)


def _page(pseudonyms: Pseudonyms, stated: _Stated) -> Draft:
    revision.check_name(name := stated.name or "")
    id, owner = revision.page_id(pseudonyms, stated.user, name), pseudonyms.owner(stated.user)
    return Draft(
        kind=revision.PAGE,
        stream=revision.pages_stream(pseudonyms, owner),
        identity=id,
        origins=(pseudonyms.origin(id, id=id, user=stated.user),),
        owner=owner,
        slot=id,
        body={"name": name, "user": stated.user, "text": stated.text},
    )


def _checked(fields: Fields) -> _Stated:
    try:
        return _Stated.model_validate(fields)
    except ValidationError as error:
        raise InvalidInput(explain(error)) from None
