"""Fits the weights in projections/search/signals.py, and reports on data left out of each fit.

    python -m bench.fit DIR [MODEL]

DIR is the benchmark's folder of data sets. MODEL is an [embedder] model to use for the default.
Each set is appended to a scratch home, and its questions are asked through `recall`.
"""

import re
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import tomlkit

from bench.data import Json, Labelled, labelled_sets
from mnemolog import Memory
from mnemolog.projections.search.ranking import rank
from mnemolog.projections.search.searched import Searched
from mnemolog.projections.search.signals import FOR_STATIC, UNIT, measure
from mnemolog.streams import times

WEIGHTS, RELEVANCE = map(list, FOR_STATIC)

_RIVALS = 8
"""The loss lets so many equals stand before the evidence, since ten hits are taken and not one."""
_RIDGE = 0.001
_HELD = {WEIGHTS.index("date"): FOR_STATIC.score["date"] / UNIT}
"""Not fitted: only one set's questions name dates, so none would be left to test it on."""
_THRESHOLDS = (0.1, 0.2, 0.5)


class Search(NamedTuple):
    """One question, and what `recall` handed to the ranking."""

    user: str
    evidence: set[str]
    arguments: tuple[Any, ...]
    options: Json
    values: np.ndarray
    """A row for each event, and a column for each weight."""
    grounds: np.ndarray
    """The same for relevance."""
    ids: list[str]

    @property
    def labels(self) -> np.ndarray:
        return np.isin(self.ids, list(self.evidence))

    def hits(self, weights: Mapping[str, float] | None = None) -> list[str]:
        shipped = self.options["weights"]
        options = self.options | {"weights": shipped._replace(score=weights or shipped.score)}
        return [hit.id for hit in rank(*self.arguments, **options)]


def search(memory: Memory, question: Json) -> Search:
    with patch("mnemolog.calls.recall.rank", wraps=rank) as ranking:
        memory.recall(question["question"], user=question["user"], tiers=["episodic"])
    arguments, options = ranking.call_args
    corpora, asked, vector, _ = arguments
    signals = measure(searched := Searched(corpora), asked, vector, times.now())
    grounds = signals.relevance | {"constant": np.ones(searched.size)}
    documents = [document for corpus in searched.corpora for document in corpus.documents]
    is_event = np.array([document.tier == "episodic" for document in documents])
    return Search(
        question["user"],
        set(question["evidence"]),
        arguments,
        options,
        np.column_stack([signals.score[name] for name in WEIGHTS])[is_event],
        np.column_stack([grounds[name] for name in RELEVANCE])[is_event],
        [document.id for document in documents if document.tier == "episodic"],
    )


def misdirected(labelled: Labelled) -> Iterator[Json]:
    """Each question put to the next user, with that user's speakers named in place of its own."""
    speakers: dict[str, dict[str, None]] = {}
    for event in labelled.events:
        own = speakers.setdefault(event["user"], {})
        own |= {event["name"]: None} if event.get("name") else {}
    users = list(speakers)
    for question in labelled.questions if len(users) > 1 else ():
        other = users[(users.index(question["user"]) + 1) % len(users)]
        names = dict(zip(speakers[question["user"]], speakers[other], strict=False))
        words = re.split(r"(\w+)", question["question"])
        yield {"user": other, "question": "".join(names.get(w, w) for w in words), "evidence": []}


def fitted(sets: Iterable[Sequence[Search]]) -> dict[str, float]:
    """A softmax over each question's events. A set counts by the root of its size."""
    questions = [(one.values, one.labels, len(own) ** -0.5) for own in sets for one in own]
    total = sum(share for _, _, share in questions)

    def slopes(weights: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for values, labels, share in questions:
            rivals, scores = values[~labels], values[~labels] @ weights
            level = np.logaddexp.reduce(scores)
            chances = np.exp(scores - level)
            mean = chances @ rivals
            spread = (rivals.T * chances) @ rivals - np.outer(mean, mean)
            behind = 1 / (1 + _RIVALS * np.exp(values[labels] @ weights - level))
            gaps, each = mean - values[labels], share / total / labels.sum()
            curve = behind.sum() * spread + (gaps.T * behind * (1 - behind)) @ gaps
            yield each * behind @ gaps, each * curve

    weights = _minimum(slopes, len(WEIGHTS), _HELD) * UNIT
    return dict(zip(WEIGHTS, weights.round(2).tolist(), strict=True))


def fitted_relevance(sets: Iterable[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """A logistic regression of evidence against the hits of misdirected questions, at even odds."""
    sides = [(rows, is_right) for pair in sets for rows, is_right in zip(pair, (1, 0), strict=True)]

    def slopes(weights: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for rows, is_right in sides:
            chances, each = 1 / (1 + np.exp(-rows @ weights)), 10 / len(rows)
            yield (
                each * (chances - is_right) @ rows,
                each * (rows.T * chances * (1 - chances)) @ rows,
            )

    return _minimum(slopes, len(RELEVANCE), {})


def _minimum(slopes: Any, size: int, held: Mapping[int, float]) -> np.ndarray:
    """Newton's method, in short steps, on the sum of each part's gradient and Hessian."""
    weights = np.array([held.get(at, 0.0) for at in range(size)])
    free = [at for at in range(size) if at not in held]
    for _ in range(100):
        gradient, hessian = map(sum, zip(*slopes(weights), strict=True))
        hessian = (hessian + _RIDGE * np.eye(size))[np.ix_(free, free)]
        step = np.linalg.solve(hessian, (gradient + _RIDGE * weights)[free])
        weights[free] -= step / max(np.abs(step).max(), 1)
        if np.abs(step).max() < 0.005:
            return weights
    raise SystemExit("the fit did not settle")


def found(searches: Sequence[Search], weights: Mapping[str, float] | None = None) -> list[float]:
    return [len(one.evidence & set(one.hits(weights))) / len(one.evidence) for one in searches]


def report_ranking(sets: Mapping[str, Sequence[Search]]) -> None:
    print("| recall@10 | as shipped | its set left out | a fifth of its users left out |")
    print("|---|---|---|---|")
    for name, own in sets.items():
        others = [searches for other, searches in sets.items() if other != name]
        users, by_users = list(dict.fromkeys(one.user for one in own)), []
        for fold in (users[start::5] for start in range(min(len(users), 5))):
            weights = fitted([*others, [one for one in own if one.user not in fold]])
            by_users += found([one for one in own if one.user in fold], weights)
        figures = (found(own), found(own, fitted(others)), by_users)
        print(f"| {name} |", " | ".join(f"{np.mean(one):.3f}" for one in figures), "|")
    print("\nWEIGHTS =", fitted(sets.values()))


def report_relevance(
    sets: Mapping[str, Sequence[Search]], strays: Mapping[str, Sequence[Search]]
) -> None:
    def rows(one: Search, ids: Iterable[str]) -> np.ndarray:
        return one.grounds[np.isin(one.ids, list(ids))]

    right = {
        n: [rows(one, one.evidence & set(one.hits())) for one in own] for n, own in sets.items()
    }
    wrong = {n: [rows(one, one.hits()) for one in own] for n, own in strays.items() if own}
    pairs = {name: (np.vstack(right[name]), np.vstack(wrong[name])) for name in wrong}
    print("\n| set | weights | threshold | evidence kept | stray hits dropped | strays empty |")
    print("|---|---|---|---|---|---|")
    for name, own in sets.items():
        shipped = np.array([own[0].options["weights"].relevance[key] for key in RELEVANCE])
        left_out = fitted_relevance(pair for other, pair in pairs.items() if other != name)
        choices = {"as shipped": shipped, "its set left out": left_out}
        for (label, weights), threshold in product(choices.items(), _THRESHOLDS):
            least = np.log(threshold / (1 - threshold))
            figures = [np.vstack(right[name]) @ weights >= least]
            if below := [hits @ weights < least for hits in wrong.get(name, ())]:
                figures += [np.concatenate(below), [hits.all() for hits in below]]
            shares = " | ".join(f"{np.mean(figure):.2f}" for figure in figures)
            print(f"| {name} | {label} | {threshold} | {shares} |")
    weights = fitted_relevance(pairs.values()).round(1).tolist()
    print("\nRELEVANCE =", dict(zip(RELEVANCE, weights, strict=True)))


def main(folder: str, model: str = "") -> None:
    sets, strays = {}, {}
    for labelled in labelled_sets(Path(folder)):
        with tempfile.TemporaryDirectory() as home:
            settings = {"embedder": {"model": model}} if model else {}
            Path(home, "mnemolog.toml").write_text(tomlkit.dumps(settings))
            with Memory(home) as memory:
                memory.append(labelled.events)
                memory.sync(timeout=None)
                sets[labelled.name] = [search(memory, one) for one in labelled.questions]
                strays[labelled.name] = [search(memory, one) for one in misdirected(labelled)]
    report_ranking(sets)
    report_relevance(sets, strays)


if __name__ == "__main__":
    main(*sys.argv[1:])
