"""What the scripts that fine-tune a transformer share: their options, and their steps."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click
import torch
from torch import Tensor, nn

from mnemolog.projections.semantic.rules.encoder import ENCODER


def command(purpose: str | None, epochs: int, rate: float) -> Callable[[Any], click.Command]:
    options = [
        click.Option(["--epochs"], default=epochs, show_default=True),
        click.Option(["--seed"], default=0, show_default=True),
        click.Option(["--output"], type=Path, default=ENCODER.model_file.parent, help="A folder."),
        click.Option(
            ["--checkpoint"], type=Path, help="Save the weights here, and start from any there."
        ),
        click.Option(
            ["--rate"],
            default=rate,
            show_default=True,
            help="The transformer's highest learning rate.",
        ),
    ]
    return click.command(help=purpose, params=options)


class Descent:
    """Each group of parameters has a rate, which rises briefly and then falls to nothing."""

    def __init__(self, groups: Sequence[tuple[Sequence[nn.Parameter], float]], steps: int) -> None:
        self._parameters = [one for own, _ in groups for one in own]
        self._optimiser = torch.optim.AdamW(
            [{"params": own} for own, _ in groups], weight_decay=0.05, fused=True
        )
        self._schedule = torch.optim.lr_scheduler.OneCycleLR(
            self._optimiser,
            [rate for _, rate in groups],
            steps,
            pct_start=0.07,
            anneal_strategy="linear",
            cycle_momentum=False,
        )

    def step(self, loss: Tensor) -> None:
        self._optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self._parameters, 2.0)
        self._optimiser.step()
        self._schedule.step()
