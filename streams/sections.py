"""The base of every section of mnemolog.toml."""

from pydantic import BaseModel, ConfigDict, model_validator

from mnemolog.streams.errors import refuse_unknown


class Section(BaseModel):
    """Frozen settings that refuse an unknown key and name the nearest known one."""

    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)

    @model_validator(mode="before")
    @classmethod
    def _only_known_keys(cls, given: object) -> object:
        if isinstance(given, dict) and cls.model_fields:
            refuse_unknown("key", given, cls.model_fields)
        return given
