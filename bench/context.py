"""Prompt sizes and prefix reuse, over recorded agent runs.

    python -m bench.context RUNS.jsonl

Each thread is replayed into a scratch home, with `context` called wherever the agent called its
model. Tokens are by the default counter on both sides. A prompt that starts with all of the one
before keeps its prefix; what it shares with that one is what a prompt cache could serve.
"""

import itertools
import json
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from mnemolog import Memory
from mnemolog.context.tokens import estimate

_NEVER = {"trigger": {"type": "input_tokens", "value": 10**9}}
_ROLLING = {"trigger": {"type": "input_tokens", "value": 0}}
SETTINGS: dict[str, dict[str, Any]] = {
    "full history": {"max_tokens": 10**9, "clear_tool_uses": _NEVER},
    "`max_tokens=8000`": {"max_tokens": 8000},
    "`max_tokens=4000`": {"max_tokens": 4000},
    "`max_tokens=2000`": {"max_tokens": 2000},
    "clearing at every turn": {"max_tokens": 10**9, "clear_tool_uses": _ROLLING},
}


def measure(memory: Memory, threads: dict[str, list[dict[str, Any]]]) -> dict[str, Counter[str]]:
    totals: dict[str, Counter[str]] = {name: Counter() for name in SETTINGS}
    for thread, events in threads.items():
        before: dict[str, list[str]] = {}
        for by_model, run in itertools.groupby(events, _is_the_models):
            for name, options in SETTINGS.items() if by_model else ():
                context, total = memory.context(thread, **options), totals[name]
                messages = [json.dumps(message) for message in context.messages]
                pairs = zip(before.get(name, []), messages, strict=False)
                shared = [old for old, _ in itertools.takewhile(lambda p: p[0] == p[1], pairs)]
                total.update(turns=1, tokens=context.tokens, cut=context.left_out > 0)
                total.update(later=name in before, kept=shared == before.get(name))
                total.update(
                    size=sum(map(estimate, messages)), cacheable=sum(map(estimate, shared))
                )
                total["largest"] = max(total["largest"], context.tokens)
                before[name] = messages
            memory.append(list(run))
    return totals


def _is_the_models(event: dict[str, Any]) -> bool:
    return event.get("role") == "assistant" or event.get("type") == "tool_call"


def main(path: str) -> None:
    threads = defaultdict(list)
    for event in map(json.loads, Path(path).read_text().splitlines()):
        threads[event["thread"]].append(event)
    with tempfile.TemporaryDirectory() as home, Memory(home) as memory:
        totals = measure(memory, threads)
    full = totals["full history"]
    print(f"{len(threads)} runs, {full['turns']:,} model calls\n")
    print("| setting | tokens | of full | largest | prefix kept | cacheable | calls with a cut |")
    print("|---|---|---|---|---|---|---|")
    for name, own in totals.items():
        print(
            f"| {name} | {own['tokens']:,} | {own['tokens'] / full['tokens']:.0%} "
            f"| {own['largest']:,} | {own['kept'] / own['later']:.1%} "
            f"| {own['cacheable'] / own['size']:.0%} | {own['cut'] / own['turns']:.1%} |"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
