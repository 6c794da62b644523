"""Appending a model's message list."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import BaseModel, SkipValidation

from mnemolog.calls.call import Calls, call
from mnemolog.calls.episodes import Appended
from mnemolog.calls.tokens import to_token
from mnemolog.projections import episodic
from mnemolog.streams.errors import InvalidInput
from mnemolog.streams.events import Event
from mnemolog.streams.log import EPISODES, partition_of
from mnemolog.streams.values import Name
from mnemolog.transfer.messages import pair_tools, to_fields
from mnemolog.transfer.places import identify


class TransferCalls(Calls):
    @call("write")
    async def append_messages(
        self,
        messages: SkipValidation[Sequence[Mapping[str, Any] | BaseModel]],
        *,
        thread: Name,
        user: Name | None = None,
        agent: Name | None = None,
        new: bool = False,
    ) -> Appended:
        """Append OpenAI or Anthropic messages, with their tool calls, as events.

        Pass the whole conversation, its last few messages or only the newest: what the thread
        already has is not stored again. With `new`, none is taken for a repeat.
        """
        if not isinstance(messages, list | tuple):
            raise InvalidInput(f"messages: must be a list, not {type(messages).__name__}")
        home, labels = self._home, self._labels
        fields, group = to_fields(messages), labels("thread", thread)
        reader = await home.look()
        visible = (await reader.group(EPISODES, group)).of_kind(episodic.EVENT)
        earlier = [record.body for record in visible if record.body.get("user") == user]
        stored = await home.gate.stores.groups.read(EPISODES, group, reader.ends)
        taken, known = {record.identity for record in stored}, {body["id"] for body in earlier}

        def is_taken(id: str) -> bool:
            return labels("event", user, thread, id) in taken

        identify(fields, earlier, is_taken, is_hidden=lambda own: own not in known, new=new)
        pair_tools(fields, earlier)
        events = [Event(**own, thread=thread, user=user, agent=agent) for own in fields]
        written = await home.write(
            [episodic.to_draft(e, labels) for e in events if e.id not in known]
        )
        partition = partition_of(home.gate.log, EPISODES, group)
        position = to_token(home, written.ends or {partition: reader.ends[partition]})
        suppressed = [draft.body["id"] for draft in written.suppressed]
        return Appended([event.id for event in events], suppressed, position)
