"""What MnemologSaver calls. These are operator calls: `user_id` says whose a record is, and
limits nothing, since LangGraph lets several users share a thread."""

import asyncio
from typing import Annotated

from pydantic import Field

from mnemolog.calls.call import Calls, call
from mnemolog.projections import episodic
from mnemolog.projections.record_sets import RecordSet
from mnemolog.projections.store.where import Where
from mnemolog.projections.thread import turns
from mnemolog.projections.thread.checkpoints import (
    CHECKPOINT,
    ChannelHistory,
    Checkpoints,
    Listed,
    Saved,
)
from mnemolog.projections.thread.closing import closed_since
from mnemolog.projections.thread.lineage import (
    CheckpointWriter,
    NewCheckpoint,
    descend,
    dropping,
    made_at,
    place_of,
)
from mnemolog.streams.errors import Conflict
from mnemolog.streams.events import Event
from mnemolog.streams.log import EPISODES, THREADS
from mnemolog.streams.pseudonyms import Origin
from mnemolog.streams.records import Draft, Record
from mnemolog.streams.values import Name

_SECOND_LOOK_S = 0.25
_SUPPRESSED = (
    "not saved: it descends from a checkpoint that was deleted, was erased or has expired; "
    "start a new run, without a checkpoint_id"
)


class CheckpointCalls(Calls):
    @call("write", key="tenant")
    async def _put_checkpoint(
        self,
        thread: Name,
        namespace: str,
        new: NewCheckpoint,
        *,
        user_id: Name | None = None,
        agent: Name | None = None,
        events: list[Event] | None = None,
    ) -> None:
        """Store a checkpoint, and as episodes the events that are new in it."""
        own = self._checkpoint_origin(thread, user_id, agent)
        if new.within and not new.parent:
            writer = await self._writer_beneath(thread, own, "", new.within)
        else:
            parent = new.parent and place_of(self._pseudonyms, namespace, new.parent)
            records = await self._recently_held(own.thread, parent)
            if records is None or not new.needs_only(
                records.folded(Checkpoints).live[parent or ""]
            ):
                records = await self._thread_tier(thread)
            source = records.folded(Checkpoints).heir_of(parent) if parent else None
            orphaned = parent and source is None
            writer = (
                None
                if orphaned
                else CheckpointWriter(self._pseudonyms, thread, records, descend(own, source))
            )
        if writer is None:
            # The run's next tasks have already started. This tells their writes from early ones.
            refused = [place_of(self._pseudonyms, namespace, new.id)]
            await self._append_checked([dropping(self._pseudonyms, own.thread, refused=refused)])
            raise Conflict(_SUPPRESSED)
        drafts = writer.checkpoint(namespace, new)
        if events:
            await self._record_turns(writer, events)
        await self._append_checked(drafts)

    @call("write", key="tenant")
    async def _put_checkpoint_writes(
        self,
        thread: Name,
        namespace: str,
        id: Name,
        *,
        task: str,
        path: str,
        writes: list[tuple[int, str, str]],
        user_id: Name | None = None,
        agent: Name | None = None,
    ) -> None:
        """Store a task's writes, each an index, a channel and a value."""
        own = self._checkpoint_origin(thread, user_id, agent)
        if (writer := await self._writer_beneath(thread, own, namespace, id)) is None:
            raise Conflict(_SUPPRESSED)
        place = place_of(self._pseudonyms, namespace, id)
        await self._append_checked([writer.writes(place, task, path, writes)])

    @call("read", key="tenant")
    async def _get_checkpoint(self, thread: Name, namespace: str, id: Name | None) -> Saved | None:
        """A checkpoint, by default the latest."""
        known, record = await self._find_checkpoint(thread, namespace, id)
        return known.saved(record) if record else None

    @call("read", key="tenant")
    async def _get_channel_history(
        self, thread: Name, namespace: str, id: Name | None, channels: list[str]
    ) -> dict[str, ChannelHistory]:
        """What delta channels are rebuilt from at a checkpoint."""
        known, record = await self._find_checkpoint(thread, namespace, id)
        if record is None:
            return {channel: ChannelHistory(None, []) for channel in channels}
        return known.history(record, channels)

    @call("read", key="tenant")
    async def _list_checkpoints(
        self,
        thread: Name | None,
        namespace: str | None,
        id: Name | None,
        *,
        before: Name | None = None,
        limit: Annotated[int, Field(ge=0)] | None = None,
    ) -> list[Listed]:
        """Newest first. None stands for any thread, namespace or id."""
        if thread is None:
            threads = await self._threads_with(Where.of("marks", self._pseudonyms.tenant))
        else:
            threads = [await self._thread_tier(thread)]
        found = [
            Listed(body["thread"], body["namespace"], body["id"], body["metadata"])
            for records in threads
            for body in (record.body for record in records.folded(Checkpoints).live.values())
            if namespace in (None, body["namespace"])
            and id in (None, body["id"])
            and (before is None or body["id"] < before)
        ]
        return sorted(found, key=lambda listed: listed.id, reverse=True)[:limit]

    @call("write", key="tenant")
    async def _prune_checkpoints(self, threads: list[Name], *, keep_latest: bool) -> None:
        """Drop the checkpoints of threads: all, or all but the latest of each namespace."""
        drafts = []
        for thread in threads:
            known = (await self._thread_tier(thread)).folded(Checkpoints)
            kept = set(known.latest.values()) if keep_latest else set()
            drafts += self._dropping([r for r in known.live.values() if r not in kept])
        await self._append_droppings(drafts)

    @call("write", key="tenant")
    async def _drop_runs(self, runs: list[str]) -> None:
        """Drop the checkpoints that some runs made, in any thread."""
        where = Where.of("task", [self._pseudonyms("run", run) for run in runs])
        drafts = []
        for records in await self._threads_with(where):
            live = records.folded(Checkpoints).live.values()
            drafts += self._dropping([record for record in live if where.matches(record)])
        await self._append_droppings(drafts)

    @call("write", key="tenant")
    async def _copy_checkpoints(self, source: Name, target: Name) -> None:
        """Copy a thread's checkpoints. Erasing the source erases the copy."""
        if source == target:
            return
        known = (await self._thread_tier(source)).folded(Checkpoints)
        records, own = await self._thread_tier(target), self._checkpoint_origin(target, None, None)
        needed = known.needed()
        drafts = [
            CheckpointWriter(self._pseudonyms, target, records, descend(own, r)).copy(r)
            for r in needed
        ]
        if hidden := {r.body["place"] for r in needed if r.kind == CHECKPOINT} - known.live.keys():
            drafts.append(dropping(self._pseudonyms, own.thread, dropped=hidden))
        await self._append_checked(drafts)

    def _checkpoint_origin(self, thread: str, user: str | None, agent: str | None) -> Origin:
        ref = self._pseudonyms("checkpoints", thread)
        return self._pseudonyms.origin(ref, user=user, thread=thread, agent=agent)

    async def _thread_tier(self, thread: str) -> RecordSet:
        stream = self._pseudonyms("thread", thread)
        return await (await self._home.repository.thread_snapshot(stream)).stream(THREADS, stream)

    async def _recently_held(self, stream: str, place: str | None) -> RecordSet | None:
        """A thread's tier without asking the log, if a lease allows and the checkpoint is in it.

        It has every deletion that has returned, but may lack what others have just written. So it
        serves only for a write that takes all its origins and values from that checkpoint.
        """
        if place is None or (reader := self._home.repository.recent_snapshot(stream)) is None:
            return None
        records = await reader.stream(THREADS, stream)
        return records if place in records.folded(Checkpoints).live else None

    async def _threads_with(self, where: Where) -> list[RecordSet]:
        reader = await self._home.snapshot()
        found = await reader.find(THREADS, where & Where.of("kind", CHECKPOINT))
        return [await reader.stream(THREADS, stream) for stream in {r.stream for r in found}]

    async def _find_checkpoint(
        self, thread: str, namespace: str, id: str | None
    ) -> tuple[Checkpoints, Record | None]:
        known = (await self._thread_tier(thread)).folded(Checkpoints)
        if id is None:
            return known, known.latest.get(namespace)
        return known, known.live.get(place_of(self._pseudonyms, namespace, id))

    async def _writer_beneath(
        self, thread: str, own: Origin, namespace: str, id: str
    ) -> CheckpointWriter | None:
        """For what a checkpoint's tasks write, or None if the checkpoint was deleted.

        LangGraph saves in the background, so a checkpoint that is absent may be still to come.
        It was deleted if it was made before a deletion of its thread or user.
        """
        place = place_of(self._pseudonyms, namespace, id)
        records = await self._recently_held(own.thread, place)
        for pause_s in (_SECOND_LOOK_S, 0):  # in case the writer's clock is behind the log's
            if records is None:
                records = await self._thread_tier(thread)
            known = records.folded(Checkpoints)
            if place in known.refused:
                return None
            source = known.stored.get(place)
            origins = descend(own, source or known.newest())
            made = None if source else made_at(id)
            if made is None or not (
                self._home.ledger.fences.cover([origins[0].replace(since=made)])
                or closed_since(records, origins[0].user, made)
            ):
                return CheckpointWriter(self._pseudonyms, thread, records, origins)
            await asyncio.sleep(pause_s)
            records = None
        return None

    def _dropping(self, records: list[Record]) -> list[Draft]:
        """For checkpoints of one thread."""
        places = [record.body["place"] for record in records]
        return [dropping(self._pseudonyms, records[0].stream, dropped=places)] if places else []

    async def _append_droppings(self, droppings: list[Draft]) -> None:
        if droppings:
            await self._append_checked(droppings)
        else:  # another caller may have just dropped them, and still be waiting for the leases
            await asyncio.sleep(self._home.repository.log.lease_s)

    async def _append_checked(self, drafts: list[Draft]) -> None:
        """Append what rests on a read just made. Its dates put it behind any fence since."""
        await self._home.repository.write_unchecked(drafts)

    async def _record_turns(self, writer: CheckpointWriter, events: list[Event]) -> None:
        stream = writer.origins[0].thread
        stored = await (await self._home.repository.thread_snapshot(stream)).stream(
            EPISODES, stream
        )
        await self._home.write(
            [episodic.to_draft(event, self._pseudonyms) for event in turns.as_tasks(stored, events)]
        )
