"""The [facts] section."""

from typing import Literal

from pydantic import Field

from mnemolog.streams.sections import Section

Category = Literal[
    "identity",
    "address",
    "home",
    "work",
    "family",
    "likes",
    "dislikes",
    "diet",
    "health",
    "instruction",
    "other",
]


class FactSettings(Section):
    extract: bool = True
    """Whether facts are drawn from what users say."""
    skip: tuple[Category, ...] = ()
    """Categories that are never drawn."""
    decider: Literal["auto", "rules"] = "auto"
    """`auto` uses the model if there is one."""
    summaries: bool = True
    """Whether the model, if there is one, keeps a summary of each long thread."""
    summarise_every: int = Field(20, ge=2, le=200)
    """In messages."""
