"""Makes layers from a published model's weights."""

import torch
from torch import Tensor, nn

Weights = dict[str, Tensor]


def linear(weights: Weights, *names: str) -> nn.Linear:
    """One layer that gives the outputs of all those named."""
    parts = {end: torch.cat([weights[f"{n}.{end}"] for n in names]) for end in ("weight", "bias")}
    layer = nn.Linear(*reversed(parts["weight"].shape))
    layer.load_state_dict(parts)
    return layer


def norm(weights: Weights, name: str, epsilon: float = 1e-12) -> nn.LayerNorm:
    parts = {end: weights[f"{name}.LayerNorm.{end}"] for end in ("weight", "bias")}
    layer = nn.LayerNorm(len(parts["bias"]), epsilon)
    layer.load_state_dict(parts)
    return layer
