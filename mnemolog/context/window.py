"""Which steps of a thread a prompt holds, and which tool results are cleared.

It is a fold over the steps, and each decision rests only on the steps before it. So every process
decides alike with nothing stored, and a later prompt extends an earlier one until the next clearing.
"""

import bisect
from collections.abc import Iterable, Sequence
from dataclasses import replace

from mnemolog.context.clearing import Clearing
from mnemolog.context.steps import Step, Use, as_text
from mnemolog.context.tokens import FRAME_TOKENS, Counter

_IMAGE_TOKENS = 1600
_GAP = "[Earlier messages are left out.]"
_NEAR_SHARE = 0.8
_SHARE_AFTER_CUT = 0.7
"""A cut frees more than it must, so that the turns after it keep their prefix."""


class Window:
    """Takes steps over, and changes them. `before` is the size of what precedes it in the prompt."""

    def __init__(self, room: int, before: int, options: Clearing, count: Counter) -> None:
        self.cleared_tokens = 0
        self.left_out = 0
        """How many events."""
        self._room = room
        self._before = before
        self._options = options
        self._count = count
        self._costs: dict[Step, int] = {}
        self._held = 0
        self._uses: list[tuple[Step, Use]] = []
        """Those not cleared, oldest first."""
        self._system: list[Step] = []
        self._latest: dict[str, Step] = {}
        self._gap = Step("user", _GAP)
        self._gap_tokens = self._cost(self._gap)

    @property
    def steps(self) -> list[Step]:
        steps = list(self._costs)
        if self._shows_gap:
            steps.insert(sum(step in self._costs for step in self._system), self._gap)
        return steps

    @property
    def tokens(self) -> int:
        return self._held + self._gap_tokens * self._shows_gap

    @property
    def near_limit(self) -> bool:
        return self._triggered(_NEAR_SHARE) or self.tokens > self._room * _NEAR_SHARE

    def extend(self, steps: Iterable[Step]) -> None:
        for step in steps:
            self._add(step)

    def _add(self, step: Step) -> None:
        pinned = min(sum(self._costs[pin] for pin in self._pins()), self._room // 2)
        if not self._shorten(step, self._room - self._gap_tokens - pinned):
            self.left_out += len(step.sources)
        else:
            if step.role == "system" and len(self._system) + 1 == len(self._costs):
                self._system.append(step)
            elif step.role == "user" and step.type in ("message", "handoff"):
                self._latest[step.type] = step
            self._uses += [(step, use) for use in step.uses]
        if self._triggered(1) or self.tokens > self._room:
            older = self._uses[: max(len(self._uses) - self._options.keep.value, 0)]
            least = self._options.clear_at_least
            self._clear(older, least.value if least else 0)
        if self.tokens > self._room:
            self._clear_bulk()
        if self.tokens > self._room:
            self._cut()

    @property
    def _shows_gap(self) -> bool:
        return self.left_out > 0 and self._gap_tokens <= self._room

    def _triggered(self, share: float) -> bool:
        trigger = self._options.trigger
        size = len(self._uses) if trigger.type == "tool_uses" else self._before + self.tokens
        return size > trigger.value * share

    def _clear(self, uses: Sequence[tuple[Step, Use]], at_least: int) -> None:
        """All or nothing."""
        excluded = self._options.exclude_tools or ()
        plan = [(step, use, self._cleared(use)) for step, use in uses if use.tool not in excluded]
        savings = [self._use_cost(use) - self._use_cost(cleared) for _, use, cleared in plan]
        if not plan or sum(max(saving, 0) for saving in savings) < at_least:
            return
        for (step, use, cleared), saving in zip(plan, savings, strict=True):
            use.cleared = True
            if saving > 0:  # else the result is shorter than a placeholder
                use.result, use.arguments = cleared.result, cleared.arguments
                self._costs[step] -= saving
                self._held -= saving
                self.cleared_tokens += saving
        self._uses = [(step, use) for step, use in self._uses if not use.cleared]

    def _clear_bulk(self) -> None:
        """Where the kept results would crowd out the conversation, they go first: they can be
        fetched again. Those of the last step stay, since the model has yet to see them."""
        if sum(self._use_cost(use) for _, use in self._uses) > self._room // 2:
            last, least = next(reversed(self._costs)), self._options.clear_at_least
            older = [(step, use) for step, use in self._uses if step is not last]
            self._clear(older, least.value if least else 0)

    def _cleared(self, use: Use) -> Use:
        arguments = {} if self._options.clears_inputs_of(use.tool) else use.arguments
        return replace(use, arguments=arguments, result=f"[Cleared. Event id: {use.event_id}]")

    def _pins(self) -> list[Step]:
        """What outlasts a cut: the system prompt, the last request and the last hand-off."""
        return [step for step in (*self._system, *self._latest.values()) if step in self._costs]

    def _cut(self) -> None:
        steps, kept, used = list(self._costs), set[Step](), self._gap_tokens
        for step in dict.fromkeys((*steps[-1:], *self._pins())):
            if used + self._costs[step] <= self._room:
                kept.add(step)
                used += self._costs[step]
        for step in (step for step in reversed(steps) if step not in kept):
            if (used := used + self._costs[step]) > self._room * _SHARE_AFTER_CUT:
                break
            kept.add(step)
        self.left_out += sum(len(step.sources) for step in steps if step not in kept)
        self._costs = {step: self._costs[step] for step in steps if step in kept}
        self._held = sum(self._costs.values())
        self._uses = [(step, use) for step, use in self._uses if step in kept]

    def _shorten(self, step: Step, room: int) -> bool:
        """Hold a step, with the ends of its texts cut if it is too long. False if nothing fits."""
        if (cost := self._cost(step)) > room:
            # No token is longer than this, and counting megabytes again and again would be slow.
            lengths = range(16 * max(room, 1))
            fitting = bisect.bisect(lengths, room, key=lambda n: self._cost(_clipped(step, n)))
            short = _clipped(step, max(fitting - 1, 0))
            if (cost := self._cost(short)) > room:
                return False
            step.text, step.images, step.uses = short.text, short.images, short.uses
        self._costs[step] = cost
        self._held += cost
        return True

    def _cost(self, step: Step) -> int:
        said = sum(self._count(text) for text in (step.text, step.name) if text)
        uses = sum(map(self._use_cost, step.uses))
        return FRAME_TOKENS + said + _IMAGE_TOKENS * len(step.images) + uses

    def _use_cost(self, use: Use) -> int:
        texts = (use.id, use.id, use.tool, as_text(use.arguments), use.result)
        return 2 * FRAME_TOKENS + sum(map(self._count, texts))


def _clipped(step: Step, length: int) -> Step:
    def clip(text: str, id: str) -> str:
        return text if len(text) <= length else f"{text[:length]}… [Cut. Event id: {id}]"

    uses = [
        replace(
            use,
            result=clip(use.result, use.event_id),
            arguments=use.arguments if len(as_text(use.arguments)) <= length else {},
        )
        for use in step.uses
    ]
    text = step.text + "\n[An image is left out.]" * len(step.images)
    return replace(step, text=clip(text, step.sources[0]), images=[], uses=uses)
