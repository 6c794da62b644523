"""A transformer that ships in the package, with its tokenizer. Each is loaded when first used."""

from pathlib import Path
from typing import Any

from mnemolog.projections.search.encoders import session
from mnemolog.projections.search.tokenizing import Tokenizer
from mnemolog.streams.lazy import cached_property


class Network:
    def __init__(self, name: str, most_tokens: int) -> None:
        self.model_file = Path(__file__).with_name(f"{name}.onnx")
        self.tokenizer_file = Path(__file__).with_name(f"{name}-tokens.json")
        self.most_tokens = most_tokens

    def tokens(self, text: str | tuple[str, str]) -> Any:
        """What looks like a special token is read as text."""
        return self._tokenizer.encode(text, encode_special_tokens=True)

    def run(self, **inputs: object) -> Any:
        return self._session.run(None, inputs)

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        return Tokenizer(self.tokenizer_file, self.most_tokens)

    @cached_property
    def _session(self) -> Any:
        return session(self.model_file)
