"""Trains the encoder, and the network that says whether a statement ends an earlier one.

They learn from talks as the package's own tagger reads them, so run this after that changes.
"""

import random
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import dropout, normalize, relu, softplus
from torch.nn.utils.rnn import pad_sequence

from mnemolog.projections.semantic.rules import encoder, rivalry
from mnemolog.projections.semantic.rules.encoder import ENCODER, Encoding
from training import exported, runs, talks
from training.minilm import FIRST_WORD, WIDTH, MiniLM
from training.pairs import pairs_in

_HEADS, _NARROW, _STATE = 4, 128, 128
_PEOPLE_PER_STEP = 6


class Example(NamedTuple):
    """One person's statements, and the pairs of them that a worker would score."""

    tokens: list[NDArray[np.int64]]
    traits: Tensor
    pairs: Tensor
    signs: Tensor
    are_endings: Tensor
    """For each pair, whether the turn of the first ends the second."""


class Encoder(nn.Module):
    def __init__(self, traits: int) -> None:
        super().__init__()
        self.minilm = MiniLM()
        self.heads, self.narrow = nn.Linear(WIDTH, _HEADS), nn.Linear(WIDTH, _NARROW, bias=False)
        self.whole, self.state = nn.Linear(traits, 64), nn.Linear(WIDTH + 64, _STATE)
        nn.init.normal_(self.heads.weight, std=0.01)
        nn.init.orthogonal_(self.narrow.weight)

    def of_states(self, states: Tensor, ids: Tensor, traits: Tensor) -> Encoding:
        attention = (self.heads(states) - 1e4 * (ids == 0)[..., None]).softmax(1)
        pooled = attention.transpose(1, 2) @ states
        whole = torch.cat([pooled[:, 0], relu(self.whole(traits))], -1)
        return Encoding(
            words=ids * (ids >= FIRST_WORD),
            vectors=normalize(self.narrow(states), dim=-1) * (ids > 0)[..., None],
            attention=attention,
            pooled=normalize(pooled[:, 1:], dim=-1),
            subject=normalize(pooled[:, 1], dim=-1),
            state=self.state(dropout(whole, 0.1, self.training)).tanh(),
        )

    def forward(self, ids: Tensor, types: Tensor, traits: Tensor) -> tuple[Tensor, ...]:
        """For one statement, as the package gives it."""
        states = self.minilm(ids[None], types[None], torch.ones_like(ids).cumsum(0)[None] - 1)
        found = Encoding(*(part[0] for part in self.of_states(states, ids[None], traits[None])))
        return tuple(found._replace(vectors=found.vectors.half(), pooled=found.pooled.half()))


class Rivalry(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.as_new, self.as_old = nn.Linear(_STATE, 64 + 24), nn.Linear(_STATE, 64 + 24)
        size = len(rivalry.Signs._fields) + 64 + 48 + (_HEADS - 1) ** 2 + 4 * _HEADS
        self.odds = nn.Sequential(nn.Linear(size, 128), nn.GELU(), nn.Linear(128, 1))
        self.for_subject = nn.Parameter(torch.tensor(8.0))
        nn.init.constant_(self.odds[-1].bias, -5)

    def compare(self, new: Encoding, old: Encoding, signs: Tensor) -> Tensor:
        same = (new.words[:, :, None] == old.words[:, None]) & (new.words > 0)[:, :, None]
        near = new.vectors.float() @ old.vectors.float().transpose(1, 2)
        tables = torch.stack([same.float(), near], 1)
        ours, theirs = self.as_new(new.state), self.as_old(old.state)
        parts = [
            signs,
            ours[:, :64] * theirs[:, :64],
            ours[:, 64:],
            theirs[:, 64:],
            3 * (new.pooled.float() @ old.pooled.float().transpose(1, 2)).flatten(1),
            3 * (tables.amax(3) @ new.attention).flatten(1),
            3 * (tables.amax(2) @ old.attention).flatten(1),
        ]
        nearness = (new.subject * old.subject).sum(-1)
        return self.odds(torch.cat(parts, -1))[:, 0] + self.for_subject * nearness

    def forward(self, *inputs: Tensor) -> Tensor:
        """For one pair, as the package gives it."""
        one, size = [part[None] for part in inputs], len(Encoding._fields)
        return self.compare(Encoding(*one[:size]), Encoding(*one[size:-1]), one[-1])[0]


def _example(turns: Sequence[talks.Turn]) -> Example | None:
    if not (found := list(pairs_in(turns))):
        return None
    gists = list(dict.fromkeys(gist for *pair, _ in found for gist in pair))
    return Example(
        [encoder.tokens(gist.text, gist.setting) for gist in gists],
        torch.from_numpy(np.stack([gist.traits for gist in gists])),
        torch.tensor([(gists.index(new), gists.index(old)) for new, old, _ in found]),
        torch.tensor([rivalry.signs(new, old) for new, old, _ in found], dtype=torch.float32),
        torch.tensor([is_ending for *_, is_ending in found]),
    )


def _losses(reader: Encoder, judge: Rivalry, batch: Sequence[Example]) -> Iterator[Tensor]:
    """A turn may yield several statements. Of the pairs for one ending, one is enough."""
    texts = [text for example in batch for text in example.tokens]
    own = reader.minilm.packed(texts).split([len(example.tokens) for example in batch])
    for example, states in zip(batch, own, strict=True):
        ids = pad_sequence([torch.from_numpy(text[0]) for text in example.tokens], batch_first=True)
        read = reader.of_states(states[:, : ids.shape[1]], ids, example.traits)
        new, old = (Encoding(*(p.index_select(0, side) for p in read)) for side in example.pairs.T)
        odds, ends = judge.compare(new, old, example.signs), example.are_endings
        yield softplus(odds[~ends]).sum()
        for ended in example.pairs[ends, 1].unique():
            yield softplus(-odds[ends & (example.pairs[:, 1] == ended)].logsumexp(0))


def _write(reader: Encoder, judge: Rivalry, example: Example, folder: Path) -> None:
    inputs = (*torch.from_numpy(example.tokens[0]), example.traits[0])
    by_token = dict.fromkeys(("ids", "types", "words", "vectors", "attention"), 1)
    path, names = folder / ENCODER.model_file.name, ("ids", "types", "traits")
    exported.write(reader, inputs, path, names, Encoding._fields, by_token, as_integers=True)
    pair = (*reader(*inputs), *reader(*inputs), example.signs[0])
    by_token = {name: 1 for name in rivalry.INPUTS if name.endswith(tuple(by_token))}
    exported.write(judge, pair, folder / rivalry.MODEL_FILE, rivalry.INPUTS, ["odds"], by_token)


def _examples() -> tuple[list[Example], list[Example]]:
    """Of the talks less those that are held out, and of the histories."""
    both = (talks.for_training(), talks.histories())
    return tuple(list(filter(None, map(_example, own))) for own in both)


@runs.command(__doc__, epochs=3, rate=1.2e-4)
def main(epochs: int, seed: int, output: Path, checkpoint: Path | None, rate: float) -> None:
    torch.manual_seed(seed)
    chance, (examples, histories) = random.Random(seed), _examples()
    both = nn.ModuleList([reader := Encoder(examples[0].traits.shape[1]), judge := Rivalry()])
    if checkpoint and checkpoint.exists():
        both.load_state_dict(torch.load(checkpoint))
    new = [one for name, one in both.named_parameters() if "minilm" not in name]
    groups = [([*reader.minilm.parameters()], rate), (new, 16 * rate)]
    # The tagger has learned the histories, and reads them better than it will anything new.
    third = len(histories) // 3
    starts = range(0, len(examples) + third, _PEOPLE_PER_STEP)
    descent = runs.Descent(groups, epochs * len(starts))
    for epoch in range(1, epochs + 1):
        people, losses = [*examples, *chance.sample(histories, third)], []
        chance.shuffle(people)
        both.train()
        for at in starts:
            loss = sum(_losses(reader, judge, people[at : at + _PEOPLE_PER_STEP]))
            descent.step(loss / (4 * _PEOPLE_PER_STEP))
            losses.append(loss.item() / _PEOPLE_PER_STEP)
        print(f"epoch {epoch}: loss {np.mean(losses):.3f}", flush=True)
        if checkpoint:
            torch.save(both.state_dict(), checkpoint)
        _write(reader.eval(), judge.eval(), examples[0], output)


if __name__ == "__main__":
    main()
