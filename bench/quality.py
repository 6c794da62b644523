"""Evidence recall@10, through the same calls that a user makes."""

from collections.abc import Iterator

from bench.data import Labelled, labelled_sets
from bench.figures import Row
from bench.rig import PEERS, Rig
from mnemolog import Memory

_TARGETS = {"locomo": 0.83, "longmemeval": 0.92, "xquad-vi": 0.99}
_MOST_EVENTS_FOR_PEERS = 10_000


def rows(rig: Rig) -> Iterator[Row]:
    for whole in labelled_sets(rig.data):
        labelled = whole.cut(200) if rig.quick else whole
        if not labelled.questions:
            continue
        with rig.working_home() as home, Memory(home) as memory:
            memory.append(labelled.events)
            memory.sync(timeout=None)
            answers = [
                memory.recall(one["question"], user=one["user"], tiers=["episodic"], k=10)
                for one in labelled.questions
            ]
        ours = labelled.recall([[hit.id for hit in hits] for hits in answers])
        peers = [
            f"{name} on {embedder} {_peer_recall(rig, name, embedder, labelled):.3f}"
            for embedder in rig.embedders
            for name in PEERS
            if not rig.alone and len(labelled.events) <= _MOST_EVENTS_FOR_PEERS
        ]
        target = _TARGETS.get(labelled.name)
        yield Row(
            f"recall@10, {labelled.name}, {len(labelled.questions)} questions",
            f"{ours:.3f}",
            ", ".join(peers) or "peers not run",
            str(target or ""),
            target and ours >= target,
        )


def _peer_recall(rig: Rig, name: str, embedder: str, labelled: Labelled) -> float:
    with rig.peer(name, embedder, labelled.events) as peer:
        return labelled.recall([answer.hits for answer in peer.ask(labelled.questions)])
