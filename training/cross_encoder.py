"""Trains the cross-encoder, on the endings in the talks and the pairs that look most like them.

The package's rivalry network picks those, so run this after that changes.
"""

import random
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
import torch
from onnxruntime.quantization import quantize_dynamic
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from mnemolog.projections.search.tokenizing import Tokenizer
from mnemolog.projections.semantic.rules import cross_encoder, rivalry
from training import exported, talks
from training.deberta import DeBERTa, write_tokenizer
from training.pairs import pairs_in

_OTHERS_FOR_EACH_ENDING = 1.4
_HOPELESS = -7
"""At lower odds, the statement that tells of an ending has most likely been missed."""
_PAIRS_PER_STEP = 32


class Example(NamedTuple):
    odds: float
    """The rivalry network's."""
    texts: tuple[str, str]
    is_ending: bool


def _examples() -> list[Example]:
    endings, others = [], []
    for turns in (own for file in talks.FILES for own in talks.read(file, held_out=False)):
        by_ended = defaultdict(list)
        for new, old, is_ending in pairs_in(turns):
            if is_ending or rivalry.are_near(new, old):
                example = Example(rivalry.odds(new, old), cross_encoder.texts(new, old), is_ending)
                (by_ended[old, new.is_remark] if is_ending else others).append(example)
        endings += [best for best in map(max, by_ended.values()) if best.odds > _HOPELESS]
    return endings + sorted(others)[-int(_OTHERS_FOR_EACH_ENDING * len(endings)) :]


def _batches(
    labelled: Sequence[tuple[list[int], bool]], chance: random.Random
) -> list[list[Tensor]]:
    """Pairs of one length, which need no padding."""
    by_length = defaultdict(list)
    for pair in chance.sample(labelled, len(labelled)):
        by_length[len(pair[0])].append(pair)
    batches = [
        [torch.tensor(side) for side in zip(*own[at : at + _PAIRS_PER_STEP], strict=True)]
        for own in by_length.values()
        for at in range(0, len(own), _PAIRS_PER_STEP)
    ]
    return chance.sample(batches, len(batches))


def _write(network: DeBERTa, path: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        exact, ids = Path(scratch, "exact.onnx"), torch.ones(1, 9, dtype=torch.int64)
        exported.write(network, [ids], exact, ["ids"], ["odds"], {"ids": 2})
        quantize_dynamic(exact, path, per_channel=True, reduce_range=True)


@click.command(help=__doc__)
@click.option("--epochs", default=2, show_default=True)
@click.option("--seed", default=0, show_default=True)
@click.option("--output", type=Path, default=cross_encoder.MODEL.parent, help="A folder.")
@click.option("--checkpoint", type=Path, help="Save the weights here, and start from any there.")
@click.option("--rate", default=1e-4, show_default=True, help="The highest learning rate.")
def main(epochs: int, seed: int, output: Path, checkpoint: Path | None, rate: float) -> None:
    torch.manual_seed(seed)
    chance, examples, path = random.Random(seed), _examples(), output / cross_encoder.TOKENIZER.name
    said = (
        turn.said
        for file in talks.FILES
        for own in talks.read(file, held_out=False)
        for turn in own
    )
    network = DeBERTa(write_tokenizer(path, said))
    if checkpoint and checkpoint.exists():
        network.load_state_dict(torch.load(checkpoint))
    tokenizer = Tokenizer(path, cross_encoder.MOST_TOKENS)
    labelled = [(tokenizer.encode(one.texts).ids, one.is_ending) for one in examples]
    trained = [one for one in network.parameters() if one.requires_grad]
    optimiser = torch.optim.AdamW(trained, weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser,
        rate,
        epochs * len(_batches(labelled, chance)),
        pct_start=0.06,
        anneal_strategy="linear",
        cycle_momentum=False,
    )
    for epoch in range(1, epochs + 1):
        network.train()
        losses = []
        for ids, are_endings in _batches(labelled, chance):
            with torch.autocast("cpu", torch.bfloat16):
                odds = network(ids)
            loss = binary_cross_entropy_with_logits(odds, are_endings.float())
            optimiser.zero_grad()
            (loss * len(ids) / _PAIRS_PER_STEP).backward()
            nn.utils.clip_grad_norm_(trained, 2.0)
            optimiser.step()
            schedule.step()
            losses.append(loss.item())
            if len(losses) % 100 == 0:
                print(
                    f"epoch {epoch}, step {len(losses)}: {np.mean(losses[-100:]):.3f}", flush=True
                )
        if checkpoint:
            torch.save(network.state_dict(), checkpoint)
        _write(network, output / cross_encoder.MODEL.name)


if __name__ == "__main__":
    main()
