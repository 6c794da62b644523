"""The prompt for one model call."""

import asyncio
import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal, cast

import orjson
from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from mnemolog.calls.call import Calls, call
from mnemolog.context.clearing import Clearing
from mnemolog.context.formats import for_anthropic, for_openai
from mnemolog.context.notes import MEMORY, RULES, Note, block, element
from mnemolog.context.outdated import Outdated
from mnemolog.context.steps import Step, to_steps
from mnemolog.context.tokens import FRAME_TOKENS, estimate
from mnemolog.context.window import Window
from mnemolog.projections.pages.library import Library
from mnemolog.projections.pages.revision import Revision
from mnemolog.projections.semantic.facts import Fact
from mnemolog.projections.semantic.summaries import current_summary
from mnemolog.streams.errors import Incompatible, Unavailable
from mnemolog.streams.events import Event
from mnemolog.streams.log import MEMORIES, THREADS
from mnemolog.streams.times import to_instant
from mnemolog.streams.values import Name

if TYPE_CHECKING:
    from mnemolog.calls import AllCalls

_RULES_SHARE, _FACTS_SHARE = 0.25, 0.2
_RESERVED_SHARE, _RECALLED_SHARE = 0.15, 0.3
"""What varies comes last. It has a fixed reserve, so that it never moves what comes before."""
_RECALLED = 8
_LONGEST_EPISODE = 1000
_LONGEST_QUERY = 100_000
_SEARCH_TIMEOUT_S = 15
_DIGEST_LENGTH = 8


@dataclass(frozen=True, slots=True)
class Context:
    messages: list[dict[str, Any]]
    tokens: int
    sources: list[str]
    """The ids of the rules, facts, procedures, pages and events that it shows."""
    cleared_tokens: int
    """What clearing tool results has saved, in the whole thread."""
    left_out: int
    """How many of the thread's events did not fit."""
    near_limit: bool
    """A clearing or a cut is near: the agent should save what it will need."""
    warnings: list[str]
    stable: int
    """How many leading messages the next context will repeat, short of a clearing."""
    prefix: str
    """Opaque. Pass it as `previous` to learn whether the next context does."""
    changed_at: int | None
    """The first of the previous context's stable messages that differs here, if any does."""


class ContextCalls(Calls):
    @call("read")
    async def context(
        self,
        thread: Name,
        *,
        user: Name | None = None,
        query: str | None = None,
        max_tokens: Annotated[int, Field(ge=1)] = 8000,
        format: Literal["openai", "anthropic"] = "openai",
        clear_tool_uses: Mapping[str, Any] | None = None,
        previous: str | None = None,
        count_tokens: SkipJsonSchema[Callable[[str], int] | None] = None,
    ) -> Context:
        """Messages for a model, within a budget: rules, facts, the thread, and last the
        procedures, pages and past episodes that fit `query`.

        `clear_tool_uses` takes the options of Anthropic's `clear_tool_uses_20250919`.
        """
        calls, count = cast("AllCalls", self), count_tokens or estimate
        options = Clearing.model_validate(dict(clear_tool_uses or {}))
        events, rules, facts = await asyncio.gather(
            calls.messages(thread, user=user), calls.rules(), calls.facts(user=user)
        )
        settled, learned = _split(facts, events)
        rule_notes = [Note(rule.id, element("rule", rule.text, name=rule.name)) for rule in rules]
        ruled = block(RULES, rule_notes, int(max_tokens * _RULES_SHARE), count)
        known = block(MEMORY, settled, int(max_tokens * _FACTS_SHARE), count)

        # Anthropic's format may need an opening message, where the assistant spoke first.
        before = ruled.tokens + known.tokens
        opening = 2 * FRAME_TOKENS if format == "anthropic" and not before else 0
        room = max(max_tokens - int(max_tokens * _RESERVED_SHARE) - before - opening, 0)
        window = Window(room, before, options, count)
        await asyncio.to_thread(lambda: window.extend(to_steps(events)))
        steps = window.steps
        shown = [*ruled.ids, *known.ids, *(id for step in steps for id in step.sources)]

        warnings = []
        if len(ruled.ids) < len(rules):
            warnings.append(f"{len(rules) - len(ruled.ids)} rules do not fit; raise max_tokens")
        if window.near_limit:
            warnings.append("old tool results or turns will soon be cleared; save what matters")
        if window.left_out and (summary := await self._thread_summary(thread, user=user)):
            learned.append(Note("", element("summary", summary)))
        recalled: list[Note] = []
        if query and query.strip():
            try:
                async with asyncio.timeout(_SEARCH_TIMEOUT_S):
                    recalled = await self._recalled_notes(
                        thread, query.strip()[:_LONGEST_QUERY], shown, user=user
                    )
            except (Unavailable, Incompatible, TimeoutError) as error:
                why = str(error) or "the search took too long"
                warnings.append(f"nothing was recalled for the query: {why}")
        used = before + window.tokens + (opening if steps and steps[0].role == "assistant" else 0)
        notes = [*learned, *recalled, *(note for note in settled if note.id not in known.ids)]
        last = block(
            MEMORY, notes, min(max_tokens - used, int(max_tokens * _RECALLED_SHARE)), count
        )

        render = for_openai if format == "openai" else for_anthropic
        steps = _with_head(steps, Step("system", ruled.text), Step("user", known.text))
        messages = render([*steps, Step("user", last.text)] if last.text else steps)
        digests = [hashlib.sha256(orjson.dumps(m)).hexdigest()[:_DIGEST_LENGTH] for m in messages]
        # In Anthropic's format, whatever the user's side adds next joins their last message.
        still_open = format == "anthropic" and bool(messages) and messages[-1]["role"] == "user"
        stable = len(messages) - bool(last.text or still_open)
        return Context(
            messages=messages,
            tokens=used + last.tokens,
            sources=[*shown, *filter(None, last.ids)],
            cleared_tokens=window.cleared_tokens,
            left_out=window.left_out,
            near_limit=window.near_limit,
            warnings=warnings,
            stable=stable,
            prefix="".join(digests[:stable]),
            changed_at=_first_change(previous or "", digests),
        )

    @call("read")
    async def _thread_summary(self, thread: Name, *, user: Name | None = None) -> str | None:
        """What a model has made of a thread so far, if the home has one."""
        records = await (await self._home.look()).group(THREADS, self._labels("thread", thread))
        summary = current_summary(records, None if user is None else self._labels.owner(user))
        return summary.text if summary else None

    @call("read")
    async def _recalled_notes(
        self, thread: Name, query: str, shown_ids: list[str], *, user: Name | None = None
    ) -> list[Note]:
        """What fits a query and is not in a thread's context yet."""
        calls, shown = cast("AllCalls", self), set(shown_ids)
        reader, labels = await self._home.look(), self._labels
        # A search may be behind a retraction or a rewrite. These two reads never are.
        facts = {fact.id: fact for fact in await calls.facts(user=user, past=True)}
        pages = (await Library.open(reader, labels, user)).standing
        outdated = Outdated(reader, labels, await reader.group(MEMORIES, labels.owner(user)))
        procedures = await calls.procedures(query, user=user, k=2)
        k = min(_RECALLED + len(shown) + 2 * len(outdated), 10_000)  # each with its reply
        notes: list[Note] = []
        for hit in await calls.recall(query, user=user, tiers=["semantic", "episodic"], k=k):
            if len(notes) == _RECALLED:
                break
            if hit.tier == "episodic":
                is_shown = hit.thread == thread and hit.id in shown
                if not is_shown and (text := (await outdated.rest_of(hit))[:_LONGEST_EPISODE]):
                    notes.append(Note(hit.id, element("episode", text, date=hit.time.date())))
            elif hit.id in pages:
                notes.append(
                    Note(hit.id, element("page", Revision.of(pages[hit.id]).document.text))
                )
            elif (fact := facts.get(hit.id)) and hit.id not in shown:
                if not (fact.valid_to and to_instant(fact.valid_to) <= reader.now):
                    notes.append(_fact_note(fact))
                elif hit.text != fact.text:  # found as ended, since the query asks about its time
                    notes.append(Note(hit.id, element("fact", hit.text)))
        return [
            Note(p.id, element("procedure", p.text, successes=p.successes, failures=p.failures))
            for p in procedures
        ] + notes


def _split(facts: Sequence[Fact], events: Sequence[Event]) -> tuple[list[Note], list[Note]]:
    """Those known when the thread began, and those learned since, which must not move it."""
    began = events[0].recorded_at if events else None
    settled: list[Note] = []
    learned: list[Note] = []
    for fact in sorted(facts, key=_precedence):
        (learned if began and fact.recorded_at >= began else settled).append(_fact_note(fact))
    return settled, learned


def _fact_note(fact: Fact) -> Note:
    return Note(fact.id, element("fact", fact.text, since=fact.valid_from.date()))


def _precedence(fact: Fact) -> tuple[bool, float, str]:
    """How to address and treat the user first, then the newest."""
    standing = fact.category in ("address", "instruction")
    return not standing, -fact.valid_from.timestamp(), fact.id


def _with_head(steps: Sequence[Step], *head: Step) -> list[Step]:
    """The thread's own system prompt stays first."""
    at = next((at for at, step in enumerate(steps) if step.role != "system"), len(steps))
    return [*steps[:at], *(step for step in head if step.text), *steps[at:]]


def _first_change(previous: str, digests: Sequence[str]) -> int | None:
    for index, at in enumerate(range(0, len(previous), _DIGEST_LENGTH)):
        if index >= len(digests) or previous[at : at + _DIGEST_LENGTH] != digests[index]:
            return index
    return None
