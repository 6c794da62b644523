"""A tenant's procedures together, and how they are ranked for a goal."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from mnemolog.projections.procedural.method import Method, all_runs, methods
from mnemolog.projections.procedural.procedures import to_procedure
from mnemolog.projections.procedural.runs import runs_group
from mnemolog.projections.projection import Reader, Scope
from mnemolog.projections.record_sets import RecordSet
from mnemolog.projections.search.corpus import Corpus, Document, Scores
from mnemolog.projections.search.keywords import keyword_scores
from mnemolog.projections.store.where import Where
from mnemolog.streams.labels import Labels
from mnemolog.streams.log import MEMORIES

_REMEMBERED_USERS = 64
_OWN_GOALS = 8


class Playbook:
    def __init__(self, records: RecordSet) -> None:
        self.methods = records.folded(methods)
        self.active = [method for method in self.methods.values() if not method.retired]
        self._runs = [run for run in records.folded(all_runs) if run.path]
        self._corpora: LRUCache[str | None, Corpus] = LRUCache(_REMEMBERED_USERS)

    @staticmethod
    async def open(reader: Reader, labels: Labels) -> "Playbook":
        return (await _records(reader, labels)).folded(Playbook)

    def by_record(self) -> list[Method]:
        return sorted(self.active, key=lambda method: (-method.standing, method.id))

    def ranked(self, goal: str, vector: Scores) -> list[Method]:
        """Best first, by the product of three likelihoods with no weights.

        They are the fit of the nearest goal that the procedure reached, the share of its tools in
        what runs with such goals needed, failed ones included, and its standing.
        """
        if not self.active:
            return []
        fit = _standardised(self._goals.similarities(vector))
        fit += _standardised(keyword_scores([self._goals], goal))
        toolsets, overlaps = self._overlaps
        agreement = overlaps @ np.bincount(toolsets, np.exp(fit - fit.max()))
        nearest = np.array([fit[own].max() for own in self._successes])
        standing = np.array([method.standing for method in self.active])
        scores = nearest + np.log(np.maximum(agreement, 1e-300)) + np.log(standing)
        return [self.active[at] for at in np.argsort(-scores.round(4), stable=True)]

    def corpus(self, user: str | None) -> Corpus:
        user = user if user in self._methods_of_user else None
        if user not in self._corpora:
            own = self._methods_of_user.get(user, ())
            self._corpora[user] = Corpus(
                [_document(m, user) if m.id in own else self._shared[m.id] for m in self.active]
            )
        return self._corpora[user]

    @cached_property
    def _shared(self) -> dict[str, Document]:
        return {method.id: _document(method, None) for method in self.active}

    @cached_property
    def _methods_of_user(self) -> dict[str | None, set[str]]:
        found: dict[str | None, set[str]] = defaultdict(set)
        for method in self.active:
            for run in (*method.runs, *method.strays):
                if run.user is not None:
                    found[run.user].add(method.id)
        return dict(found)

    @cached_property
    def _goals(self) -> Corpus:
        return Corpus([run.goal for run in self._runs])

    @cached_property
    def _successes(self) -> list[NDArray[np.int64]]:
        places = {run: at for at, run in enumerate(self._runs)}
        return [np.array([places[run] for run in m.successes if run.path]) for m in self.active]

    @cached_property
    def _overlaps(self) -> tuple[NDArray[np.int64], Scores]:
        """Which set of tools each run has, and each procedure's Jaccard index with each set."""
        sets: dict[frozenset[str], int] = {}
        which = [sets.setdefault(frozenset(run.path), len(sets)) for run in self._runs]
        tools = {tool: at for at, tool in enumerate(sorted(frozenset().union(*sets)))}
        has = np.zeros((len(sets), len(tools)), np.float32)
        for own, row in sets.items():
            has[row, [tools[tool] for tool in own]] = 1
        ours = has[[sets[frozenset(method.path)] for method in self.active]]
        common = ours @ has.T
        return np.array(which), common / (ours.sum(1, keepdims=True) + has.sum(1) - common)


def _standardised(scores: NDArray[np.floating]) -> NDArray[np.float64]:
    """A missing score counts as the lowest. Goals that barely differ are not blown apart."""
    known = scores[~np.isnan(scores)]
    if not len(known):
        return np.zeros(len(scores))
    spread = max(float(known.std()), 0.1 * float(np.abs(known).max()), 1e-9)
    filled = np.where(np.isnan(scores), known.min(), scores).astype(np.float64)
    return (filled - float(known.mean())) / spread


def _document(method: Method, user: str | None) -> Document:
    """`recall` shows scores, so here others' goals count only through their mean direction."""
    procedure = to_procedure(method, user)
    own = [run.vector for run in method.successes if run.user in (user, None)][-_OWN_GOALS:]
    vectors = [vector for vector in (method.centre, *own) if vector is not None]
    return Document(
        id=method.id,
        tier="procedural",
        text=procedure.text,
        time=method.runs[-1].time,
        sources=tuple(example.source for example in procedure.examples),
        vectors=np.concatenate(vectors) if vectors else None,
        boost=method.standing - 1,
    )


async def _records(reader: Reader, labels: Labels) -> RecordSet:
    return await reader.indexed(MEMORIES, Where.of("group", runs_group(labels)))


async def search(reader: Reader, scope: Scope) -> Iterable[Corpus]:
    records = await _records(reader, scope.labels)
    if scope.as_of is not None:
        records = RecordSet([record for record in records if record.time <= scope.as_of])
    playbook = records.folded(Playbook)
    corpus = playbook.corpus(scope.user)
    if not scope.filters:
        return [corpus]

    def in_scope(document: Document) -> bool:
        runs = playbook.methods[document.id].successes
        # Otherwise a user could learn what was done in another's thread.
        private = scope.user is not None and scope.thread is not None
        return any(
            scope.filters <= run.marks and (not private or run.user in (scope.user, None))
            for run in runs
        )

    return [corpus.only(in_scope)]
