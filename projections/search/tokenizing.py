"""Tokenizers that can be made to forget.

A compiled tokenizer remembers the tokens of what it has read, which for WordLlama's is whole texts.
That cache can be neither turned off nor emptied, so a purge has it compiled again.
"""

import weakref
from pathlib import Path
from typing import Any

_all: "weakref.WeakSet[Tokenizer]" = weakref.WeakSet()


class Tokenizer:
    def __init__(self, path: Path, max_tokens: int | None = None) -> None:
        self._path, self._max_tokens = path, max_tokens
        self.compiled = self._compile()
        """None from a purge until the next use, which then takes a moment."""
        _all.add(self)

    def encode(self, text: str | tuple[str, str], **options: bool) -> Any:
        return self._ready().encode(text, **options)

    def vocabulary(self) -> dict[str, int]:
        return dict(self._ready().get_vocab())

    def _ready(self) -> Any:
        if (compiled := self.compiled) is None:
            compiled = self.compiled = self._compile()
        return compiled

    def _compile(self) -> Any:
        """From the file each time: what is read from it is nearly as large as the result."""
        import tokenizers

        recipe = tokenizers.Tokenizer.from_file(self._path)
        recipe.padding = None
        recipe.truncation = tokenizers.Truncation(self._max_tokens) if self._max_tokens else None
        return recipe.compile()


def forget_texts() -> None:
    for tokenizer in list(_all):
        tokenizer.compiled = None
