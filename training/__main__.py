"""Trains the tagger on messages that are made up afresh for every step, and writes it as ONNX."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

import click
import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, dropout, relu
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from mnemolog.projections.search.terms import fold
from mnemolog.projections.semantic.rules import tagger, words
from mnemolog.projections.semantic.rules.tags import Act, Edge, Role
from training import exported, patterns, wordnet
from training.messages import Labelled, Writer, language_of

_WIDTH, _MEMORY = 128, 112
_BATCH_WORDS = 512
_LONGEST = 72
_UNSCORED = -100
_OUTPUTS = ("edges", "roles", "weights", "acts", "attributes")

_vector = cache(lambda spelled: words.vectors([spelled])[0])


class Network(nn.Module):
    """Each word's static vector and traits, a convolution, and an LSTM in both directions."""

    def __init__(self, vocabulary: int, attributes: int) -> None:
        super().__init__()
        self.meaning = nn.Linear(256, _WIDTH)
        sizes = (vocabulary, words.SUFFIXES, words.SHAPES)
        self.word, self.suffix, self.shape = (nn.Embedding(size, 48) for size in sizes)
        for table in (self.word, self.suffix, self.shape):
            nn.init.normal_(table.weight, std=0.1)
        self.form = nn.Linear(48, _WIDTH)
        self.near = nn.Conv1d(_WIDTH, _WIDTH, 3, padding=1)
        self.far = nn.LSTM(_WIDTH, _MEMORY, batch_first=True, bidirectional=True)
        self.mix = nn.Linear(2 * _MEMORY + _WIDTH, 192)
        self.sizes = (len(Edge), len(Role), 1, len(Act), attributes)
        self.scores = nn.Linear(192, sum(self.sizes))

    def forward(
        self, vectors: Tensor, traits: Tensor, lengths: Tensor | None = None
    ) -> tuple[Tensor, ...]:
        """With `lengths`, the rows are padded, and the longest comes first."""

        def thinned(values: Tensor, share: float) -> Tensor:
            """One mask for all the words of a message, which is far quicker to draw."""
            if not self.training:
                return values
            return values * dropout(torch.ones_like(values[:, :1]), share)

        bare, exact, suffix, shape = traits.unbind(-1)
        form = self.word(bare) + self.word(exact) + self.suffix(suffix) + self.shape(shape)
        own = self.meaning(thinned(8 * vectors, 0.15)) + self.form(form)
        if lengths is not None:
            own = own * (torch.ones_like(bare).cumsum(1) <= lengths[:, None])[..., None]
        near = own + relu(self.near(own.transpose(1, 2))).transpose(1, 2)
        if lengths is None:
            far = self.far(near)[0]
        else:
            far = pad_packed_sequence(self.far(pack_padded_sequence(near, lengths, True))[0], True)[
                0
            ]
        both = torch.cat([far, near], -1)
        scores = self.scores(relu(self.mix(thinned(both, 0.1))))
        edges, roles, weights, acts, attributes = scores.split(self.sizes, -1)
        return edges, roles, (4 * torch.tanh(weights / 4)).exp(), acts, attributes


def _vocabulary(lines: Sequence[patterns.Line]) -> list[str]:
    """Common words, and those of languages that the static vectors hardly know.

    Other words have only their vectors, so that what is learned of them carries to their kind.
    """
    counts: Counter[str] = Counter()
    for line in lines:
        text = re.sub(r"\[.*?\]|\$[a-z]+|[@|]", " ", line.pattern)
        found = {words.spelling(word.text) for word in words.words_in(text)}
        counts.update(dict.fromkeys(found, 1 if language_of(line) == "english" else 4))
    for name, choices in patterns.SLOTS.items():
        if name.startswith("v") and name != "verb":
            counts.update(dict.fromkeys(re.findall(r"[^\W\d]+", " ".join(choices).lower()), 4))
    common = {word for word, count in counts.items() if count >= 4} | {"a@a", "\n"}
    common |= {"0" * length for length in range(1, 12)}
    plain = {fold(word) for word in common} | {word.replace("'", "") for word in common}
    return ["", "accented", *sorted((common | plain) - {"", "accented"})]


def _batches(writer: Writer) -> Iterator[list[Labelled]]:
    """Messages of one length, which need no padding."""
    waiting = defaultdict(list)
    while True:
        message = writer.message()
        if 0 < (length := len(message.words)) <= _LONGEST:
            waiting[length].append(message)
            if len(waiting[length]) >= min(_BATCH_WORDS // length, 64):
                yield waiting.pop(length)


def _loss(
    network: Network, batch: Sequence[Labelled], traits_of, attributes: Sequence[str]
) -> tuple[Tensor, list[bool]]:
    """Also, for each message, whether an act, an attribute or an edge was wrong."""
    vectors = torch.from_numpy(
        np.array([[_vector(words.spelling(word.text)) for word in one.words] for one in batch])
    )
    traits = torch.tensor(
        [
            [
                traits_of(w.text, at > 0 and w.start == one.words[at - 1].end)
                for at, w in enumerate(one.words)
            ]
            for one in batch
        ]
    )
    edges, roles = (torch.tensor([getattr(one, name) for one in batch]) for name in _OUTPUTS[:2])
    # It must cope with words that it has never seen, and above all with such values.
    is_unknown = torch.rand(roles.shape) < torch.where(roles == Role.VALUE, 0.25, 0.05)
    traits[..., :2] *= ~is_unknown[..., None]
    traits[..., 2] *= torch.rand(roles.shape) > 0.3
    found = [scores.flatten(0, 1) for scores in network(vectors, traits)]
    clause_of = (edges.flatten() > 0).cumsum(0) - 1
    labels = [label for one in batch for label in one.clauses]

    def pooled(scores: Tensor) -> Tensor:
        sums = torch.zeros(len(labels), scores.shape[1]).index_add(0, clause_of, found[2] * scores)
        return sums / torch.zeros(len(labels), 1).index_add(0, clause_of, found[2])

    acts = torch.tensor([act for act, _ in labels])
    about = torch.tensor([attributes.index(name) if name else _UNSCORED for _, name in labels])
    act_scores, attribute_scores = pooled(found[3]), pooled(found[4])
    misread = (act_scores.argmax(1) != acts) | (
        (attribute_scores.argmax(1) != about) & (about >= 0)
    )
    is_wrong = misread[clause_of] | (found[0].argmax(1) != edges.flatten())
    loss = (
        2 * cross_entropy(found[0], edges.flatten())
        + 2 * cross_entropy(found[1], roles.flatten())
        + 1.5 * cross_entropy(act_scores, acts, label_smoothing=0.03)
        + cross_entropy(attribute_scores, about, reduction="sum", label_smoothing=0.03)
        / len(labels)
    )
    return loss, is_wrong.view(edges.shape).any(1).tolist()


def _write(network: nn.Module, path: Path, **known: Sequence[str]) -> None:
    example = torch.zeros(2, 3, 256), torch.zeros(2, 3, 4, dtype=torch.int64), torch.tensor([3, 2])
    free = dict.fromkeys((*tagger.INPUTS, *_OUTPUTS), 2) | {"lengths": 1}
    exported.write(network, example, path, tagger.INPUTS, _OUTPUTS, free)
    model = onnx.load(path)
    onnx.helper.set_model_props(model, {name: json.dumps(value) for name, value in known.items()})
    onnx.save(model, path)


@click.command(help=__doc__)
@click.option("--steps", default=24_000, show_default=True)
@click.option("--seed", default=0, show_default=True)
@click.option("--wordnet", "folder", type=Path, default="/usr/share/wordnet", show_default=True)
@click.option("--output", type=Path, default=Path(tagger.__file__).with_name(tagger.MODEL_FILE))
@click.option("--checkpoint", type=Path, help="Save the run here, and go on from it if it exists.")
@click.option("--start", type=Path, multiple=True, help="Begin with the mean of these taggers.")
@click.option("--rate", default=4e-3, show_default=True, help="The highest learning rate.")
def main(
    steps: int,
    seed: int,
    folder: Path,
    output: Path,
    checkpoint: Path | None,
    start: Sequence[Path],
    rate: float,
) -> None:
    torch.manual_seed(seed)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    lines = list(patterns.lines())
    saved = torch.load(checkpoint) if checkpoint and checkpoint.exists() else {}
    known, weights = exported.mean(start) if start else (None, None)
    known = (
        saved.get("known")
        or known
        or {
            "vocabulary": _vocabulary(lines),
            "attributes": sorted({attribute for line in lines for attribute in line.attributes}),
        }
    )
    places = {word: at for at, word in enumerate(known["vocabulary"])}
    traits_of = cache(lambda word, is_joined: words.traits(word, is_joined, places))

    network = Network(len(places), len(known["attributes"]))
    if weights:
        network.load_state_dict(weights)
    if not steps:
        _write(network, output, **known)
    average = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(0.97))
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    parts = {"network": network, "average": average, "optimiser": optimiser}
    for name, part in parts.items() if saved else ():
        part.load_state_dict(saved[name])
    done, losses = saved.get("step", 0), []
    writer = Writer(lines, wordnet.read(folder), seed + done)
    for step, batch in zip(range(done + 1, steps + 1), _batches(writer), strict=False):
        loss, wrong = _loss(network, batch, traits_of, known["attributes"])
        optimiser.param_groups[0]["lr"] = rate * min(step / 200, 1.02 - step / steps)
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        optimiser.step()
        losses.append(loss.item())
        for message, is_wrong in zip(batch, wrong, strict=True):
            writer.note(message, is_wrong)
        if step % 10 == 0:
            average.update_parameters(network)
        if step % 100 == 0:
            writer.reweigh()
        if step % 500 == 0 or step == steps:
            print(f"step {step}: loss {np.mean(losses[-500:]):.3f}", flush=True)
            _write(average.module, output, **known)
            if checkpoint:
                state = {name: part.state_dict() for name, part in parts.items()}
                torch.save(state | {"step": step, "known": known}, checkpoint)


if __name__ == "__main__":
    main()
