"""Has the home's model write each procedure out as prose, and again when it fails in a new way.

Scripts are shared, so the model sees tool names, argument names and failing steps only.
"""

import asyncio
import logging
from collections.abc import Sequence

from pydantic import BaseModel, Field

from mnemolog.projections.models.client import LanguageModel, MalformedAnswer, model_of
from mnemolog.projections.procedural.method import SCRIPT, Method
from mnemolog.projections.procedural.playbook import playbook
from mnemolog.projections.procedural.procedures import describe
from mnemolog.projections.procedural.runs import RUN, VERDICT
from mnemolog.projections.projection import Processor, ProcessorContext
from mnemolog.projections.record_sets import RecordSet
from mnemolog.projections.revisions import merged
from mnemolog.projections.store.where import Where
from mnemolog.streams.log import MEMORIES
from mnemolog.streams.records import Draft, Record

logger = logging.getLogger(__name__)

_SUCCESSES, _PITFALLS = 4, 5
_INSTRUCTIONS = """\
You write a procedure that AI agents will follow. You are given the tool calls that worked, in
order, with the names of their arguments, and the places where other runs failed.
Say in one sentence what the procedure achieves, then how to carry it out. Where runs failed, say
what to check or to avoid at that step. Use only the tools given, and invent no values."""


class Script(BaseModel):
    text: str = Field(min_length=1, max_length=4000)


async def _write(method: Method, stream: str, model: LanguageModel, ctx: ProcessorContext) -> None:
    pitfalls = list(method.departures.items())[:_PITFALLS]
    basis = ctx.hasher("script", method.path, sorted(describe(place) for place, _ in pitfalls))
    if method.scripts and method.scripts[-1].body["basis"] == basis:
        return
    # The model is told of these runs alone, so that the script can name all that it rests on.
    worked = method.on_path[-_SUCCESSES:]
    failed = [failures.latest for _, failures in pitfalls]
    shown = Method(method.id, worked)
    evidence = {
        "steps": [{"tool": tool, "arguments": shown.arguments(tool)} for tool in shown.path],
        "failures": [describe(place) for place, _ in pitfalls],
    }
    try:
        script = await model.ask(_INSTRUCTIONS, evidence, Script)
    except MalformedAnswer as error:
        logger.warning("a procedure keeps its steps without prose: %s", error)
        return
    sources = [*worked, *failed]
    identity = ctx.hasher(basis, len(method.scripts), [run.identity for run in sources])
    own = worked[0].record.origin.replace(ref=identity, user="", others=())
    draft = Draft(
        kind=SCRIPT,
        stream=stream,
        identity=identity,
        origins=merged((own, *(origin for run in sources for origin in run.record.origins))),
        time=max([method.updated_at, *(run.time for run in failed)]),
        body={"procedure": method.id, "text": script.text, "basis": basis},
    )
    await ctx.write([draft])


def superseded(records: RecordSet) -> dict[str, int]:
    latest: dict[str, Record] = {}
    closed = {}
    for script in records.of_kind(SCRIPT):
        if earlier := latest.get(script.body["procedure"]):
            closed[earlier.key] = script.recorded_at
        latest[script.body["procedure"]] = script
    return closed


async def _derive(records: Sequence[Record], ctx: ProcessorContext) -> None:
    if not ctx.settings.procedures.scripts or (model := await model_of(ctx)) is None:
        return
    await ctx.settle(MEMORIES)  # so that the scripts of the batch before are seen
    reader = await ctx.snapshot()
    jobs = []
    for stream in {record.stream for record in records}:
        book = (await reader.indexed(MEMORIES, Where.of("group", stream))).folded(playbook)
        new = {run for record in records if (run := book.runs.get(record.body["finish"]))}
        touched = set(map(book.method_of, new))
        jobs += [
            _write(method, stream, model, ctx)
            for method in book.active
            if method in touched or not new.isdisjoint(method.strays)
        ]
    for outcome in await asyncio.gather(*jobs, return_exceptions=True):
        if outcome is not None:
            raise outcome


SCRIPTS = Processor(
    name="scripts", topic=MEMORIES, where=Where.of("kind", (RUN, VERDICT)), derive=_derive
)
