"""all-MiniLM-L6-v2 (sentence-transformers; Apache-2.0), in a form that trains quickly on a CPU."""

from collections.abc import Sequence

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.functional import dropout, gelu
from torch.nn.utils.rnn import pad_sequence

from mnemolog.projections.semantic.rules.encoder import ENCODER
from training.pretrained import Weights, linear, norm

WIDTH = 384
FIRST_WORD = 1000
"""Lower ids are for padding and framing."""

_NAME = "sentence-transformers/all-MiniLM-L6-v2"
_LAYERS, _HEADS, _MASK = 6, 12, 103
_ROW = 32


class _Layer(nn.Module):
    def __init__(self, weights: Weights, name: str) -> None:
        super().__init__()
        parts = (f"{name}.attention.self.{part}" for part in ("query", "key", "value"))
        self.asked = linear(weights, *parts)
        self.heeded = linear(weights, f"{name}.attention.output.dense")
        self.up = linear(weights, f"{name}.intermediate.dense")
        self.down = linear(weights, f"{name}.output.dense")
        self.first = norm(weights, f"{name}.attention.output")
        self.second = norm(weights, f"{name}.output")

    def forward(self, rows: Tensor, apart: Tensor | None) -> Tensor:
        asked = self.asked(rows).view(len(rows), -1, 3, _HEADS, WIDTH // _HEADS)
        query, key, value = asked.permute(2, 0, 3, 1, 4).unbind()
        scores = query @ key.transpose(2, 3) * (WIDTH // _HEADS) ** -0.5
        shares = (scores if apart is None else scores + apart).softmax(-1).to(value.dtype)
        heeded = (shares @ value).transpose(1, 2).reshape(len(rows), -1, WIDTH)
        rows = self.first(rows + self.heeded(heeded))
        return self.second(rows + self.down(gelu(self.up(rows))))


class MiniLM(nn.Module):
    """Its word vectors stay as they are, so that words which training never meets keep their sense."""

    def __init__(self) -> None:
        super().__init__()
        weights = load_file(hf_hub_download(_NAME, "model.safetensors"))
        words, places, types = (
            weights[f"embeddings.{name}_embeddings.weight"]
            for name in ("word", "position", "token_type")
        )
        self.words = nn.Embedding.from_pretrained(words)
        self.places = nn.Embedding.from_pretrained(
            places[: ENCODER.most_tokens].clone(), freeze=False
        )
        self.types = nn.Embedding.from_pretrained(types, freeze=False)
        self.norm = norm(weights, "embeddings")
        self.layers = nn.ModuleList(_Layer(weights, f"encoder.layer.{n}") for n in range(_LAYERS))

    def forward(
        self, ids: Tensor, types: Tensor, places: Tensor, apart: Tensor | None = None
    ) -> Tensor:
        rows = self.norm(self.words(ids) + self.places(places) + self.types(types))
        rows = dropout(rows, 0.1, self.training)
        for layer in self.layers:
            rows = layer(rows, apart)
        return rows

    def packed(self, texts: Sequence[NDArray[np.int64]]) -> Tensor:
        """Each text's states, padded. Short texts share a row, which saves most of the padding."""
        lengths = [text.shape[1] for text in texts]
        width, used, spans = max(_ROW, *lengths), [0] * len(texts), {}
        for at in np.argsort(lengths)[::-1]:
            row = next(row for row, taken in enumerate(used) if taken + lengths[at] <= width)
            spans[at] = torch.arange(lengths[at]) + row * width + used[row]
            used[row] += lengths[at]
        table = torch.zeros(4, np.count_nonzero(used) * width, dtype=torch.int64)
        for at, span in spans.items():
            table[:2, span] = torch.from_numpy(texts[at])
            table[2, span], table[3, span] = span - span[0], at + 1
        ids, types, places, owners = table.view(4, -1, width)
        if self.training:
            ids = torch.where((torch.rand(ids.shape) < 0.04) & (ids >= FIRST_WORD), _MASK, ids)
        apart = -1e4 * (owners[:, None, :, None] != owners[:, None, None])
        with torch.autocast("cpu", torch.bfloat16):
            states = self(ids, types, places, apart)
        padded = pad_sequence([spans[at] for at in range(len(texts))], batch_first=True)
        return nn.functional.embedding(padded, states.float().view(-1, WIDTH))
