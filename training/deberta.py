"""nli-deberta-v3-xsmall, by Sentence Transformers and Microsoft (Apache-2.0), for short pairs."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.functional import dropout, gelu, layer_norm

from mnemolog.projections.search.tokenizing import Tokenizer
from mnemolog.projections.semantic.rules.cross_encoder import CROSS_ENCODER
from training.pretrained import Weights, linear, norm

_NAME = "cross-encoder/nli-deberta-v3-xsmall"
_LAYERS, _HEADS, _WIDTH, _EPSILON = 12, 6, 384, 1e-7
_FROZEN_LAYERS = 3
_FURTHEST = CROSS_ENCODER.most_tokens
_COMMON_TOKENS = 26_000
_CONTRADICTION, _NEUTRAL = 0, 2


def write_tokenizer(path: Path, texts: Iterable[str]) -> list[int]:
    """With the commonest tokens and those of some texts, a quarter of all. Gives their old ids."""
    original = Path(hf_hub_download(_NAME, "tokenizer.json"))
    whole, recipe = Tokenizer(original), json.loads(original.read_bytes())
    kept = sorted(
        {*range(_COMMON_TOKENS), *(id for text in texts for id in whole.encode(text).ids)}
    )
    recipe["model"]["vocab"] = [recipe["model"]["vocab"][id] for id in kept]
    recipe["added_tokens"] = [one for one in recipe["added_tokens"] if one["id"] < _COMMON_TOKENS]
    path.write_text(json.dumps(recipe, ensure_ascii=False, separators=(",", ":")), "utf-8")
    return kept


def _by_head(rows: Tensor) -> Tensor:
    return rows.reshape(rows.shape[0], -1, _HEADS, _WIDTH // _HEADS).transpose(1, 2)


class _Layer(nn.Module):
    def __init__(self, weights: Weights, name: str) -> None:
        super().__init__()
        self.query, self.key, self.value = (
            linear(weights, f"{name}.attention.self.{part}_proj")
            for part in ("query", "key", "value")
        )
        self.heeded = linear(weights, f"{name}.attention.output.dense")
        self.up = linear(weights, f"{name}.intermediate.dense")
        self.down = linear(weights, f"{name}.output.dense")
        self.first = norm(weights, f"{name}.attention.output", _EPSILON)
        self.second = norm(weights, f"{name}.output", _EPSILON)

    def of_distances(self, distances: Tensor) -> tuple[Tensor, Tensor]:
        return _by_head(self.query(distances)), _by_head(self.key(distances)).transpose(2, 3)

    def forward(self, rows: Tensor, distances: Sequence[Tensor], between: Tensor) -> Tensor:
        """A token attends by content to content, to distance, and by distance to content."""
        query, key = _by_head(self.query(rows)), _by_head(self.key(rows))
        by_distance, to_distance = distances[0] @ key.transpose(2, 3), query @ distances[1]
        scores = query @ key.transpose(2, 3)
        scores = scores + to_distance.gather(3, between) + by_distance.gather(2, between)
        shares = (scores * (3 * _WIDTH // _HEADS) ** -0.5).softmax(-1).to(query.dtype)
        heeded = (shares @ _by_head(self.value(rows))).transpose(1, 2).flatten(2)
        rows = self.first(rows + self.heeded(heeded))
        return self.second(rows + self.down(gelu(self.up(rows))))


class DeBERTa(nn.Module):
    """Gives log odds. Before training they are those of a contradiction, against no relation."""

    def __init__(self, tokens: Sequence[int]) -> None:
        super().__init__()
        stored = load_file(hf_hub_download(_NAME, "model.safetensors"))
        weights = {name.removeprefix("deberta."): value for name, value in stored.items()}
        words = weights["embeddings.word_embeddings.weight"]
        self.words = nn.Embedding.from_pretrained(words[tokens])
        self.norm = norm(weights, "embeddings", _EPSILON)
        distances = weights["encoder.rel_embeddings.weight"]
        middle, scale = len(distances) // 2, norm(weights, "encoder", _EPSILON)
        near = distances[None, middle - _FURTHEST : middle + _FURTHEST]
        near = layer_norm(near, [_WIDTH], scale.weight, scale.bias, _EPSILON)
        self.register_buffer("distances", near.detach())
        self.layers = nn.ModuleList(_Layer(weights, f"encoder.layer.{n}") for n in range(_LAYERS))
        self.pooler, self.classes = linear(weights, "pooler.dense"), linear(weights, "classifier")
        for frozen in (self.norm, self.layers[:_FROZEN_LAYERS]):
            frozen.requires_grad_(False)
        self.train()

    @torch.no_grad()
    def train(self, mode: bool = True) -> "DeBERTa":
        """Out of training, each layer's view of the distances is a constant, and is exported as one."""
        own = (layer.of_distances(self.distances) for layer in self.layers)
        self._fixed = [[part.half().contiguous() for part in parts] for parts in own]
        return super().train(mode)

    def forward(self, ids: Tensor) -> Tensor:
        """For pairs of one length."""
        places = torch.ones_like(ids).cumsum(1)[:, None].expand(-1, _HEADS, -1)
        between = places[..., None] - places[:, :, None] + _FURTHEST
        rows = dropout(self.norm(self.words(ids)), 0.1, self.training)
        for layer, fixed in zip(self.layers, self._fixed, strict=True):
            own = (
                layer.of_distances(self.distances) if self.training else [d.float() for d in fixed]
            )
            rows = layer(rows, own, between)
        classes = self.classes(gelu(self.pooler(rows[:, 0]))).float()
        return classes[:, _CONTRADICTION] - classes[:, _NEUTRAL]
