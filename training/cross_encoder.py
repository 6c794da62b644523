"""Trains the cross-encoder, on the endings in the talks and the pairs that look most like them.

The package's rivalry network picks those, so run this after that changes.
"""

import random
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from mnemolog.projections.search.tokenizing import Tokenizer
from mnemolog.projections.semantic.rules import cross_encoder, rivalry
from mnemolog.projections.semantic.rules.cross_encoder import CROSS_ENCODER
from training import exported, runs, talks
from training.deberta import DeBERTa, write_tokenizer
from training.pairs import pairs_in

_OTHERS_FOR_EACH_ENDING = 1.4
_HOPELESS = -7
"""At lower odds, the statement that tells of an ending has most likely been missed."""
_PAIRS_PER_STEP = 32
_OVERLOOKED = Path(__file__).with_name("overlooked.txt")


class Example(NamedTuple):
    odds: float
    """The rivalry network's."""
    texts: tuple[str, str]
    is_ending: bool


def _examples() -> list[Example]:
    endings, others = [], []
    for turns in talks.for_training():
        by_ended = defaultdict(list)
        for new, old, is_ending in pairs_in(turns):
            if is_ending or rivalry.are_near(new, old):
                example = Example(rivalry.odds(new, old), cross_encoder.texts(new, old), is_ending)
                (by_ended[old, new.is_remark] if is_ending else others).append(example)
        endings += [best for best in map(max, by_ended.values()) if best.odds > _HOPELESS]
    return endings + _corrected(sorted(others)[-int(_OTHERS_FOR_EACH_ENDING * len(endings)) :])


def _corrected(others: Sequence[Example]) -> list[Example]:
    """The likeliest of those that no mark ends have been judged again, one by one."""
    lines = (line.partition(": ") for line in _OVERLOOKED.read_text("utf-8").splitlines())
    verdicts = {pair: verdict for verdict, _, pair in lines}
    judged = ((one, verdicts.get(" || ".join(one.texts))) for one in others)
    return [one._replace(is_ending=said == "yes") for one, said in judged if said != "unsure"]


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


@runs.command(__doc__, epochs=2, rate=1e-4)
def main(epochs: int, seed: int, output: Path, checkpoint: Path | None, rate: float) -> None:
    torch.manual_seed(seed)
    chance, path = random.Random(seed), output / CROSS_ENCODER.tokenizer_file.name
    said = (turn.said for turns in talks.for_training() for turn in turns)
    network = DeBERTa(write_tokenizer(path, said))
    if checkpoint and checkpoint.exists():
        # The words' vectors are not trained, and new talks may have added to them.
        network.load_state_dict(torch.load(checkpoint) | {"words.weight": network.words.weight})
    tokenizer = Tokenizer(path, CROSS_ENCODER.most_tokens)
    labelled = [(tokenizer.encode(one.texts).ids, one.is_ending) for one in _examples()]
    trained = [one for one in network.parameters() if one.requires_grad]
    descent = runs.Descent([(trained, rate)], epochs * len(_batches(labelled, chance)))
    for epoch in range(1, epochs + 1):
        network.train()
        losses = []
        for ids, are_endings in _batches(labelled, chance):
            with torch.autocast("cpu", torch.bfloat16):
                odds = network(ids)
            loss = binary_cross_entropy_with_logits(odds, are_endings.float())
            descent.step(loss * len(ids) / _PAIRS_PER_STEP)
            losses.append(loss.item())
            if len(losses) % 100 == 0:
                print(
                    f"epoch {epoch}, step {len(losses)}: {np.mean(losses[-100:]):.3f}", flush=True
                )
        if checkpoint:
            torch.save(network.state_dict(), checkpoint)
        ids, model = torch.ones(1, 9, dtype=torch.int64), output / CROSS_ENCODER.model_file.name
        exported.write(network, [ids], model, ["ids"], ["odds"], {"ids": 2}, as_integers=True)


if __name__ == "__main__":
    main()
