"""The procedural tier: what works."""

from itertools import pairwise

from mnemolog.projections.procedural.method import SCRIPT, scripts_by_procedure
from mnemolog.projections.procedural.playbook import search
from mnemolog.projections.procedural.rules import RULES
from mnemolog.projections.procedural.runs import RUN, RUNS
from mnemolog.projections.procedural.scripts import SCRIPTS
from mnemolog.projections.projection import Projection
from mnemolog.projections.record_sets import RecordSet
from mnemolog.streams.log import MEMORIES


def _superseded(records: RecordSet) -> dict[str, int]:
    return {
        script.key: successor.recorded_at
        for scripts in scripts_by_procedure(records).values()
        for script, successor in pairwise(scripts)
    }


PROJECTIONS = (
    Projection(
        kinds=(RUN,),
        topic=MEMORIES,
        tier="procedural",
        passages=lambda run: [run.body["goal"]] if run.body["goal"] else [],
        search=search,
        derivers=(RUNS,),
    ),
    Projection(
        kinds=(SCRIPT,),
        topic=MEMORIES,
        tier="procedural",
        superseded=_superseded,
        derivers=(SCRIPTS,),
    ),
    RULES,
)
