"""Folds the events of a finished task into a run, which is a record of its own."""

from collections import defaultdict
from collections.abc import Sequence

from mnemolog.projections.projection import Deriver, Workbench
from mnemolog.projections.store.where import Where
from mnemolog.streams.labels import Labels
from mnemolog.streams.log import EPISODES
from mnemolog.streams.records import Draft, Record

RUN = "run"


def runs_group(labels: Labels) -> str:
    return labels("runs")


def to_run(labels: Labels, finish: Record, task: Sequence[Record]) -> Draft | None:
    """The run that a `task_finished` ends: its user's events since the task last finished."""
    own = [record for record in task if record.owner in (finish.owner, "") or not finish.owner]
    events: list[Record] = []
    for record in sorted(own, key=lambda record: (record.time, record.recorded_at, record.offset)):
        if record.identity == finish.identity:
            break
        events = [] if record.body["type"] == "task_finished" else [*events, record]
    starts = [record for record in events if record.body["type"] == "task_started"]
    asked = starts or [record for record in events if record.body.get("role") == "user"]
    calls = [record for record in events if record.body["type"] == "tool_call"]
    if not asked and not calls:
        return None
    sources = [finish, *asked[:1], *calls]
    identity = labels("run", finish.identity)
    user = next((record.body["user"] for record in [finish, *events] if record.owner), None)
    return Draft(
        kind=RUN,
        group=runs_group(labels),
        identity=identity,
        origins=(labels.origin(identity, user=user), *(record.origin for record in sources)),
        time=finish.time,
        body={
            "user": user,
            "goal": asked[0].body.get("text", "") if asked else "",
            "tools": [record.body["data"]["tool"] for record in calls],
            "success": finish.body["data"]["success"],
            "source": finish.body["id"],
        },
    )


async def _derive(records: Sequence[Record], bench: Workbench) -> None:
    finishes = [record for record in records if record.task]
    if not finishes:
        return
    await bench.settle(EPISODES)  # a task may span threads, and so partitions
    reader = await bench.look()
    tasks = defaultdict(list)
    for record in await reader.find(EPISODES, Where.of("task", (r.task for r in finishes))):
        tasks[record.task].append(record)
    runs = (to_run(Labels(bench.hasher, r.body["tenant"]), r, tasks[r.task]) for r in finishes)
    await bench.write([run for run in runs if run])


RUNS = Deriver(
    name="runs", topic=EPISODES, where=Where.of("variant", "task_finished"), derive=_derive
)
