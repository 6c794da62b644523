"""Has the home's model write each procedure out as prose, and again when it fails in a new way.

Scripts are shared, so the model sees tool names, argument names and failing steps only.
"""

import asyncio
import logging
from collections.abc import Sequence

from pydantic import BaseModel, Field

from mnemolog.projections.models.client import LanguageModel, MalformedAnswer, model_of
from mnemolog.projections.procedural.method import SCRIPT, Method, methods
from mnemolog.projections.procedural.procedures import describe
from mnemolog.projections.procedural.runs import RUN
from mnemolog.projections.projection import Deriver, Workbench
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


async def _write(method: Method, group: str, model: LanguageModel, bench: Workbench) -> None:
    pitfalls = list(method.departures.items())[:_PITFALLS]
    basis = bench.hasher("script", method.path, sorted(describe(place) for place, _ in pitfalls))
    if method.scripts and method.scripts[-1].body["basis"] == basis:
        return
    # The model is told of these runs alone, so that the script can name all that it rests on.
    worked = [run for run in method.successes if run.path == method.path][-_SUCCESSES:]
    failed = [runs[-1] for _, runs in pitfalls]
    shown = Method(method.id, worked, ())
    evidence = {
        "steps": [{"tool": tool, "arguments": shown.arguments[tool]} for tool in shown.path],
        "failures": [describe(place) for place, _ in pitfalls],
    }
    try:
        script = await model.ask(_INSTRUCTIONS, evidence, Script)
    except MalformedAnswer as error:
        logger.warning("a procedure keeps its steps without prose: %s", error)
        return
    sources = [*worked, *failed]
    identity = bench.hasher(basis, len(method.scripts), [run.identity for run in sources])
    own = worked[0].origins[0]._replace(ref=identity, user="", others=())
    draft = Draft(
        kind=SCRIPT,
        group=group,
        identity=identity,
        origins=merged((own, *(origin for run in sources for origin in run.origins))),
        time=max(run.time for run in (*method.runs, *failed)),
        body={"procedure": method.id, "text": script.text, "basis": basis},
    )
    await bench.write([draft])


async def _derive(records: Sequence[Record], bench: Workbench) -> None:
    if not bench.settings.procedures.scripts or (model := await model_of(bench)) is None:
        return
    await bench.settle(MEMORIES)  # so that the scripts of the batch before are seen
    new, reader = {record.identity for record in records}, await bench.look()
    jobs = []
    for group in {record.group for record in records}:
        known = (await reader.indexed(MEMORIES, Where.of("group", group))).folded(methods)
        jobs += [
            _write(method, group, model, bench)
            for method in known.values()
            if not method.retired and any(r.identity in new for r in (*method.runs, *method.strays))
        ]
    for outcome in await asyncio.gather(*jobs, return_exceptions=True):
        if outcome is not None:
            raise outcome


SCRIPTS = Deriver(name="scripts", topic=MEMORIES, where=Where.of("kind", RUN), derive=_derive)
