"""Procedures: runs that used the same tools, with their record."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from mnemolog.projections.procedural.runs import RUN, RUNS, runs_group
from mnemolog.projections.projection import Projection, Reader, Scope
from mnemolog.projections.record_sets import RecordSet
from mnemolog.projections.search.corpus import Corpus, Document
from mnemolog.projections.store.where import Where
from mnemolog.streams.log import MEMORIES
from mnemolog.streams.records import Record


@dataclass(frozen=True, slots=True)
class Procedure:
    """A way of doing a task that has worked at least once."""

    id: str
    text: str
    tools: list[str]
    successes: int
    failures: int


def _by_tools(records: RecordSet) -> list[Sequence[Record]]:
    grouped = defaultdict(list)
    for run in sorted(records.of_kind(RUN), key=lambda run: (run.time, run.identity)):
        if run.body["tools"]:
            grouped[frozenset(run.body["tools"])].append(run)
    return [runs for runs in grouped.values() if any(run.body["success"] for run in runs)]


async def visible_procedures(reader: Reader, scope: Scope) -> list[tuple[Procedure, Document]]:
    """The tenant's procedures. Of another user's runs they show tool names and counts only."""
    records = await reader.indexed(MEMORIES, Where.of("group", runs_group(scope.labels)))
    found = []
    for runs in records.folded(_by_tools):
        runs = [run for run in runs if scope.as_of is None or run.time <= scope.as_of]
        successes = [run for run in runs if run.body["success"]]
        own = [run for run in successes if run.body["user"] in (scope.user, None)]
        if not any(scope.filters <= run.marks for run in successes):
            continue
        tools = list(dict.fromkeys(successes[-1].body["tools"]))
        text = f"Steps: {', '.join(tools)}"
        if own and own[-1].body["goal"]:
            text = f"Goal: {own[-1].body['goal']}\n{text}"
        id = scope.labels("procedure", sorted(tools))
        vectors = [run.vectors for run in successes if run.vectors is not None]
        document = Document(
            id=id,
            tier="procedural",
            text=text,
            time=successes[-1].time,
            sources=tuple(run.body["source"] for run in own),
            vectors=np.concatenate(vectors) if vectors else None,
        )
        procedure = Procedure(id, text, tools, len(successes), len(runs) - len(successes))
        found.append((procedure, document))
    return found


async def _search(reader: Reader, scope: Scope) -> Iterable[Corpus]:
    return [Corpus([document for _, document in await visible_procedures(reader, scope)])]


PROCEDURES = Projection(
    kinds=(RUN,),
    topic=MEMORIES,
    tier="procedural",
    passages=lambda run: [run.body["goal"]] if run.body["goal"] else [],
    search=_search,
    derivers=(RUNS,),
)
