"""Ids for events that have none: a hash of the content and of the id before it.

So a conversation gets the same ids whenever it is sent, and a second "yes" gets a new one.
These ids are stored. Changing how they are made would double whatever is sent again.
"""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from itertools import takewhile
from typing import Any

import orjson

from mnemolog.streams.times import to_instant
from mnemolog.streams.values import check_json
from mnemolog.transfer.messages import Fields

START = ""


def digest(*parts: object) -> str:
    check_json(parts, "content")
    text = orjson.dumps(parts, option=orjson.OPT_SORT_KEYS)
    return hashlib.blake2b(text, digest_size=12).hexdigest()


def content_of(event: Mapping[str, Any]) -> str:
    data = event.get("data") or {}
    if event["type"] == "tool_result" and "call_id" in data:
        data = data["call_id"]  # callers shorten and clear old results
    time = to_instant(event["time"]) if "time" in event else None
    return digest(
        event["type"], event.get("role"), event.get("name"), event.get("text"), data, time
    )


def identify(
    events: Sequence[Fields],
    thread: Sequence[Fields] = (),
    is_taken: Callable[[str], bool] = lambda _: False,
    *,
    new: bool = False,
) -> None:
    """Give ids to events that may repeat a part of their thread, as it can be read now.

    `is_taken` also knows the ids of its erased events. With `new`, they all follow the thread.
    """
    # Callers rewrite the system prompt and keep it in front of any window, so it has no place.
    prompts = list(takewhile(lambda event: event.get("role") == "system", events))
    for prompt in prompts:
        prompt.setdefault("id", _prompt_id(prompt))
    if not (turns := events[len(prompts) :]):
        return
    chain = _Chain(turns, [event for event in thread if not _is_prompt(event)], is_taken)
    ids = [] if new else chain.repeated()
    previous = ids[-1] if ids else chain.last
    for at, event in enumerate(turns):
        id = ids[at] if at < len(ids) else digest(previous, chain.contents[at])
        previous = str(event.setdefault("id", id))


class _Chain:
    def __init__(
        self, turns: Sequence[Fields], thread: Sequence[Fields], is_taken: Callable[[str], bool]
    ) -> None:
        self.contents = [content_of(event) for event in turns]
        self.last: str = thread[-1]["id"] if thread else START
        self._stated = [event.get("id") for event in turns]
        self._is_taken = is_taken
        self._readable = {event["id"] for event in thread}
        self._tail = thread[-len(turns) :]
        before = [START, *(event["id"] for event in thread)][-len(self._tail) - 1 :]
        self._following = dict(zip(before, self._tail, strict=False))

    def repeated(self) -> list[str]:
        """The ids of the leading turns that the thread already has."""
        opening = self._walk(START)
        # One message that equals the thread's first is more likely said again than sent again.
        sure = len(opening) > 1 or not self._readable.issuperset(opening)
        found = [opening] if sure else []
        walks = [self._walk(previous) for previous in self._following]
        walks += [self._walk(START, event) for event in self._tail]
        return max(found + [walk for walk in walks if self.last in walk], key=len, default=[])

    def _walk(self, previous: str, first: Fields | None = None) -> list[str]:
        ids: list[str] = []
        for content, stated in zip(self.contents, self._stated, strict=True):
            stored = first if first and not ids else self._following.get(previous)
            if stated is None and stored and content_of(stored) == content:
                previous = stored["id"]
            else:
                previous = digest(previous, content) if stated is None else str(stated)
                if (first and not ids) or not self._is_taken(previous):
                    break
            ids.append(previous)
        return ids


def _prompt_id(event: Fields) -> str:
    return digest("prompt", content_of(event))


def _is_prompt(event: Fields) -> bool:
    return event.get("role") == "system" and event["id"] == _prompt_id(event)
