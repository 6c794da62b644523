"""The [embedder] section."""

from pydantic import Field

from mnemolog.streams.sections import Section


class EmbedderSettings(Section):
    model: str = Field("Xenova/all-MiniLM-L6-v2", min_length=1)
    """A name on the Hugging Face hub, or a folder. It holds `file` and a tokenizer.json."""
    file: str = "onnx/model_quantized.onnx"

    @property
    def name(self) -> str:
        """What the views record, so that two embedders are never mixed."""
        return f"{self.model}:{self.file}"


class SearchSettings(Section):
    pass
