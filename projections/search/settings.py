"""The [embedder] and [search] sections."""

from typing import Literal, Self

from pydantic import Field, SecretStr, model_validator

from mnemolog.streams.sections import Section
from mnemolog.streams.times import Duration

_QUANTISED = "onnx/model_quantized.onnx"


class EmbedderSettings(Section):
    model: str = Field("Xenova/all-MiniLM-L6-v2", min_length=1)
    """A name on the Hugging Face hub, or a folder, which holds `file` and a tokenizer.json.
    With `url`, the server's name for it."""
    file: str = _QUANTISED
    pooling: Literal["mean", "first"] = "mean"
    query_prefix: str = ""
    passage_prefix: str = ""
    url: str | None = Field(None, pattern=r"^https?://[^/?#@\s]+(/[^?#\s]*)?$")
    """A server with OpenAI's embeddings API, to use instead of running a model here."""
    api_key: SecretStr | None = None
    timeout: Duration = "2m"
    """For a download, or for the server's answer."""

    @model_validator(mode="after")
    def _server_is_named_in_full(self) -> Self:
        if self.url and "model" not in self.model_fields_set:
            raise ValueError("url needs the name of a model")
        if self.api_key and not self.url:
            raise ValueError("api_key needs a url")
        return self

    @property
    def name(self) -> str:
        """What the views record, so that two embedders are never mixed."""
        name = f"{self.model}:{'api' if self.url else self.file}"
        if self.pooling != "mean":
            name += f":{self.pooling}"
        return f"{name}:{self.passage_prefix!r}" if self.passage_prefix else name


class SearchSettings(Section):
    reranker: str | None = Field(None, min_length=1)
    """A cross-encoder: a name on the Hugging Face hub, or a folder."""
    reranker_file: str = _QUANTISED
    rerank_depth: int = Field(30, ge=1, le=1000)
    timeout: Duration = "2m"
    """For the reranker's download."""
