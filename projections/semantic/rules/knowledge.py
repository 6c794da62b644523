"""Loads what the rules know: the attributes of a person, some places, and each language."""

import re
import tomllib
from collections.abc import Iterable, Mapping
from functools import cache
from importlib.resources import files
from typing import Any, Literal, NamedTuple

from mnemolog.projections.search.terms import fold

Pattern = re.Pattern[str]

_SHARED = "attributes.toml"
_MACRO = re.compile(r"\{([a-z_]+)\}")
_CLASS_OR_ACCENT = re.compile(r"\\.|\[(?:\\.|[^\]])*\]|([^\x00-\x7f])")


class Attribute(NamedTuple):
    category: str
    holds: Literal["one", "many", "stance", "mostly-one"]
    relation: str | None = None
    type: str | None = None


class Rule(NamedTuple):
    attribute: str
    say: list[Pattern]
    stance: Literal["like", "dislike", "always", "never"] | None = None
    ends: bool = False
    change: bool = False
    """The verb itself says that the old value is over, as "moved" does."""
    past: bool = False
    """It counts only with both of its dates."""
    named: Literal["known", "capitalised"] | None = None
    """It counts only if its value is a known place; or that, or begins with a capital."""
    unsure: bool = False
    """It closes nothing unless its value is a known place."""
    lists: bool = False


class Places:
    def __init__(self, table: Mapping[str, Any]) -> None:
        regions, towns = _listed(table["regions"]), _listed(table["towns"])
        same = {other: name for name, others in table["same"].items() for other in _listed(others)}
        names = [*regions, *towns, *same]
        self._regions = set(map(_joined, regions))
        self._known = {_joined(name): _joined(same.get(name, name)) for name in names}
        products, endings = _listed(table["products"]), _listed(table["product_endings"])
        self._product = re.compile(rf"(?:\b{_any_of(products)}|{_any_of(endings)})\b")

    def identify(self, words: str) -> tuple[str, bool]:
        """One spelling for a place, and whether we know it. "austin texas" is Austin."""
        if known := self._known.get(_joined(words)):
            return known, True
        parts = words.split()
        town = self._known.get("".join(parts[:-1]))
        if parts[-1:] in (["city"], ["area"]) and town and town not in self._regions:
            return town, True
        for cut in range(1, len(parts)):
            if self._known.get("".join(parts[cut:])) in self._regions:
                return self.identify(" ".join(parts[:cut]))[0], True
        return _joined(words), False

    def is_known(self, words: str) -> bool:
        return _joined(words) in self._known

    def names_a_product(self, words: str) -> bool:
        return bool(self._product.search(words))

    def is_region(self, place: str) -> bool:
        return place in self._regions


class Language:
    def __init__(self, table: Mapping[str, Any]) -> None:
        dates = table["dates"]
        self.units: dict[str, str] = _folded(dates["units"])
        self.days: dict[str, int] = _folded(dates["days"])
        self.numbers: dict[str, int] = _folded(dates["numbers"])
        self.months = [fold(name) for name in dates["months"]]
        self.weekdays = [fold(name) for name in dates["weekdays"]]
        self._words = table["words"] | {
            "unit": _any_of(dates["units"]),
            "day": _any_of(dates["days"]),
            "number": rf"(?:\d{{1,3}}|{_any_of(dates['numbers'])})",
            "month": _any_of(dates["months"]),
            "weekday": _any_of(dates["weekdays"]),
            "year": r"(?:19|20)\d\d",
        }
        clauses, values = table["clauses"], table["values"]
        self.mentions = self._compiled(table["mentions"])
        self.clauses = {name: self._compiled(text) for name, text in clauses.items()}
        self.values = {name: self._compiled(text) for name, text in values.items()}
        self.dates = {
            name: self._compiled(rf"\b(?:{text})\b")
            for name, text in dates.items()
            if isinstance(text, str)
        }
        self.attributes = {
            attribute: {name: self._compiled(text) for name, text in own.items()}
            for attribute, own in table["attributes"].items()
        }
        self.rules = [
            Rule(**rule | {"say": [self._compiled(text) for text in rule["say"]]})
            for rule in table["rules"]
        ]
        self.cuts = self._compiled(
            rf"(?<![\w'-])(?:(?P<aside>{clauses['aside']})|(?P<start>{clauses['starts']})"
            rf"|(?=(?P<elided>{clauses['elided']}))|(?=(?P<joined>{clauses['starts_after_joint']})))"
        )
        self.joint = self._compiled(rf"(?:[,:(–—]| -|\b{clauses['joint']}\b| )*$")
        self.bound = self._compiled(rf"\b{clauses['binds']} $")
        self.filler = self._compiled(rf"(?:\W*\b{clauses['filler']}\b){{0,8}}\W*")
        self.sentence_end = self._compiled(
            rf"\b{clauses['abbreviations']}\.|(?P<end>[.!?…;]+(?=[\s\"]|$)|[!?]+|\n)"
        )
        self.separator = self._compiled(rf" ?, ?(?:{values['and']} )?| {values['and']} ")
        self.article = self._compiled(rf"^(?:{values['article']} )+")

    def _compiled(self, text: str) -> Pattern:
        text = text.replace("\n", "")
        while _MACRO.search(text):
            text = _MACRO.sub(lambda macro: self._words[macro[1]].replace("\n", ""), text)
        return re.compile(_CLASS_OR_ACCENT.sub(_or_bare, text), re.IGNORECASE)


class Knowledge(NamedTuple):
    attributes: dict[str, Attribute]
    places: Places
    languages: list[Language]


@cache
def knowledge() -> Knowledge:
    """Every other TOML file in this folder is a language."""
    tables = {
        file.name: tomllib.loads(file.read_text("utf-8"))
        for file in files(__package__).iterdir()
        if file.name.endswith(".toml")
    }
    shared = tables.pop(_SHARED)
    places = Places(shared["places"])
    return Knowledge(
        {name: Attribute(**fields) for name, fields in shared["attributes"].items()},
        places,
        [Language(tables[name]) for name in sorted(tables)],
    )


def _or_bare(match: re.Match[str]) -> str:
    return f"[{match[1]}{fold(match[1])}]" if match[1] else match[0]


def _any_of(words: Iterable[str]) -> str:
    return f"(?:{'|'.join(sorted(words, key=len, reverse=True)) or '(?!)'})"


def _folded(table: Mapping[str, Any]) -> dict[str, Any]:
    return {fold(name): value for name, value in table.items()}


def _listed(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _joined(name: str) -> str:
    return name.replace(" ", "")
