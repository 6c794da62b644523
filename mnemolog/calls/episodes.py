"""Appending events, and waiting for the views."""

import asyncio
import contextlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field, SkipValidation

from mnemolog.calls.call import Calls, call
from mnemolog.calls.tokens import to_offsets, to_token
from mnemolog.projections import episodic
from mnemolog.streams import collector
from mnemolog.streams.errors import Behind, InvalidInput, UnknownOutcome
from mnemolog.streams.events import Event

Seconds = Annotated[float, Field(ge=0)]
_Given = Event | Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Appended:
    ids: list[str]
    """Of every event given, in order."""
    suppressed: list[str]
    """The ids of those that an erasure kept out."""
    position: str
    """For `sync`."""


class EpisodeCalls(Calls):
    @call("write", key="any")
    async def append(self, events: SkipValidation[_Given | Iterable[_Given]]) -> Appended:
        """Append one event or many, and return once they are durable.

        If any is refused, none is appended. Sending an event again never makes a second one.
        """
        # A generator runs the caller's code, which may take long and leave any garbage.
        with collector.paused() if isinstance(events, list) else contextlib.nullcontext():
            pseudonyms = self._pseudonyms.for_batch()
            drafts = [episodic.to_draft(event, pseudonyms) for event in self._each(events)]
        try:
            written = await self._home.write(drafts)
        except UnknownOutcome as error:
            error.events = tuple(Event.parse({**draft.body, "tenant": None}) for draft in drafts)
            raise
        suppressed = [draft.body["id"] for draft in written.suppressed]
        ids = [draft.body["id"] for draft in drafts]
        return Appended(ids, suppressed, to_token(self._home, written.ends))

    @call("read", key="any")
    async def sync(self, position: str | None = None, *, timeout: Seconds | None = 60) -> None:
        """Wait until a write, or all so far, is in every view with whatever derives from it."""
        home = self._home
        ends = (await home.positions.snapshot()).ends
        written = None if position is None else to_offsets(home, position, ends)
        try:
            async with asyncio.timeout(timeout):
                await home.positions.sync(written)
        except Behind:
            raise
        except TimeoutError:
            troubles = home.positions.troubles().items()
            why = "; ".join(f"{name}: {trouble}" for name, trouble in list(troubles)[:2])
            raise Behind(
                f"written, but the views are still behind after {timeout:g} s: "
                + (why or "the workers are busy or not running; see `mnemolog status`")
            ) from None

    def _parse(self, given: object) -> list[Event]:
        return list(self._each(given))

    def _each(self, given: object) -> Iterator[Event]:
        single = isinstance(given, Event | Mapping | str | bytes) or not isinstance(given, Iterable)
        batch = given if isinstance(given, Iterable) and not single else [given]
        for index, one in enumerate(batch):
            try:
                event = Event.parse(one)
                if event.tenant not in (None, self._pseudonyms.tenant_name):
                    raise InvalidInput("tenant: this Memory was opened for another tenant")
            except InvalidInput as error:
                raise InvalidInput(str(error) if single else f"event {index}: {error}") from None
            yield event
