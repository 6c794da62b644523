"""The days that a text names, and how near each document lies to those that a query names."""

import re
from collections.abc import Iterable, Iterator
from datetime import date, timedelta
from itertools import islice
from typing import NamedTuple

import numpy as np
from dateutil.relativedelta import relativedelta
from numpy.typing import NDArray

from mnemolog.projections.search.corpus import Numbers
from mnemolog.projections.search.terms import fold
from mnemolog.streams.times import SECOND, to_datetime

Period = tuple[date, date]
"""A first day, and the day after the last."""

UNITS = {
    "day": relativedelta(days=1),
    "week": relativedelta(weeks=1),
    "month": relativedelta(months=1),
    "year": relativedelta(years=1),
}

_DAY = 86_400 * SECOND
_EPOCH = date(1970, 1, 1)
_FADES_IN_DAYS = 7
"""People tell of a thing in the days after it."""
_MAX_PERIODS = 64


def _numbered(*lists: str, start: int) -> dict[str, int]:
    return {name: at for names in lists for at, name in enumerate(names.split("|"), start)}


# English, Vietnamese without its accents, and dates in figures.
_MONTHS = _numbered("jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", start=1)
_COUNTS = _numbered(
    "one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve",
    "a|a couple of",
    "mot|hai|ba|bon|nam|sau|bay|tam|chin|muoi",
    start=1,
) | {"twenty": 20}
_WEEKDAYS = _numbered(
    "monday|tuesday|wednesday|thursday|friday|saturday|sunday",
    "thu hai|thu ba|thu tu|thu nam|thu sau|thu bay|chu nhat",
    start=0,
)
_DAYS_BACK = _numbered(
    "today|yesterday|the day before yesterday", "hom nay|hom qua|hom kia", start=0
) | {"last night": 1}
_UNIT_NAMES = {"ngay": "day", "hom": "day", "tuan": "week", "thang": "month", "nam": "year"}

_MONTH = (
    r"(?P<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b\.?"
)
_YEAR = r"(?P<year>(?:19|20)\d\d)(?!\d)"
_NTH = r"(?P<day>\d\d?)(?:st|nd|rd|th)?\b"
_COUNT = rf"(?P<count>\d{{1,3}}|{'|'.join(_COUNTS)})"
_UNIT = rf"(?P<unit>{'|'.join(UNITS)})s?"
_VI_UNIT = rf"(?P<unit>{'|'.join(_UNIT_NAMES)})"
_WEEKDAY = rf"(?P<weekday>{'|'.join(_WEEKDAYS)})"
_ROUGHLY = r"(?:about |around |almost |over |the (?:last|past) )?"
_FORMS = [
    re.compile(pattern, re.ASCII)
    for pattern in (
        rf"\b(?:from|between|tu(?: nam)?) {_YEAR} (?:to|until|till|and|-|den|toi)(?: nam)? "
        r"(?P<until>(?:19|20)\d\d)\b",
        rf"(?<!\d){_YEAR}[-/年](?P<month>\d\d?)(?!\d)(?:[-/月](?P<day>\d\d?)(?!\d))?",
        rf"\b(?:(?P<day>\d\d?) )?thang (?P<month>\d\d?)\b(?:(?: nam |/){_YEAR})?",
        rf"\b{_NTH} (?:of )?{_MONTH}(?:,? {_YEAR})?",
        rf"\b{_MONTH} {_NTH}(?:,? {_YEAR})?",
        rf"\b{_MONTH},? (?:of )?{_YEAR}",
        rf"\b(?:in|of|during|last|this|early|late|mid|since)[ -]{_MONTH}",
        rf"\b(?:in|of|during|nam|since|tu) {_YEAR}",
        rf"\b{_COUNT} {_UNIT} ago\b",
        rf"\bcach day {_COUNT} {_VI_UNIT}\b",
        rf"\b{_COUNT} {_VI_UNIT} truoc\b",
        rf"\b(?P<lasted>for) {_ROUGHLY}{_COUNT} {_UNIT}\b",
        rf"\b(?P<lasted>duoc) {_COUNT} {_VI_UNIT}\b",
        rf"\b(?P<back>{'|'.join(sorted(_DAYS_BACK, key=len, reverse=True))})\b",
        r"\b(?:(?P<last>last)|this) (?P<unit>week|month|year)\b",
        rf"\b{_VI_UNIT} (?:(?P<last>truoc|ngoai|vua roi)|nay)\b",
        rf"\b(?:last|on|since) {_WEEKDAY}\b",
        rf"\b{_WEEKDAY} (?:tuan truoc|vua roi)\b",
    )
]
_ANY_FORM = re.compile(
    "|".join(re.sub(r"\?P<\w+>", "?:", form.pattern) for form in _FORMS), re.ASCII
)
_SINCE = re.compile(r"\b(?:since|tu)\b")


class Named(NamedTuple):
    """A time that a text names, as exactly as its unit."""

    day: date | None
    """The day that is meant, or else its unit's first. None if there is no such day."""
    unit: str
    is_ongoing: bool
    """Whether something is said to have gone on from then: "since May", "for two years"."""
    is_duration: bool = False
    until: int | None = None
    """The year in which a range of years ends."""

    @property
    def period(self) -> Period | None:
        if self.day is None or self.is_duration:
            return None
        try:
            first = _start_of(self.unit, self.day)
            return first, date(self.until + 1, 1, 1) if self.until else first + UNITS[self.unit]
        except (ValueError, OverflowError):
            return None  # beyond the calendar


def named_in(text: str, today: date, years: Iterable[int]) -> Iterator[Named]:
    """A date without a year is given once for each of `years`."""
    text = fold(text)
    for form in _FORMS:
        for match in (found := list(islice(form.finditer(text), _MAX_PERIODS))):
            parts = {name: part for name, part in match.groupdict().items() if part}
            is_duration = "lasted" in parts
            since = _SINCE.search(text, max(match.start() - 6, 0), match.start() + 6)
            until = int(parts["until"]) if "until" in parts else None
            is_yearless = "month" in parts and "year" not in parts
            for year in years if is_yearless else [int(parts.get("year", today.year))]:
                day, unit = _resolved(parts, today, year)
                yield Named(day, unit, is_duration or bool(since), is_duration, until)
        if found:
            text = form.sub("|", text)


def may_be_in(text: str) -> bool:
    """Most texts name no time, and this is the quicker way to tell."""
    return bool(_ANY_FORM.search(fold(text)))


def nearness(query: str, times: Numbers, now: int) -> NDArray[np.float64] | None:
    """1 within a period that the query names, and fading after it. None if it names none.

    A date without a year means that date in any year that has documents.
    """
    named = named_in(query, to_datetime(now).date(), _Years(times))
    periods = list(islice(filter(None, (one.period for one in named)), _MAX_PERIODS))
    if not periods:
        return None
    days, near = times / _DAY, np.zeros(len(times))
    for first, end in periods:
        faded = np.exp(-np.maximum(days - (end - _EPOCH).days, 0) / _FADES_IN_DAYS)
        # A day begins up to 14 hours before it does in UTC.
        near = np.maximum(near, np.where(days >= (first - _EPOCH).days - 14 / 24, faded, 0))
    return near


class _Years:
    """Those of some times, latest first. Few queries need them worked out."""

    def __init__(self, times: Numbers) -> None:
        self._times = times

    def __iter__(self) -> Iterator[int]:
        days = np.unique(self._times // _DAY).astype("datetime64[D]")
        years = np.unique(days.astype("datetime64[Y]").astype(int))
        return (1970 + int(year) for year in years[::-1])


def _resolved(parts: dict[str, str], today: date, year: int) -> tuple[date | None, str]:
    unit = _UNIT_NAMES.get(name := parts.get("unit", "day"), name)
    try:
        if count := parts.get("count"):
            return today - (_COUNTS.get(count) or int(count)) * UNITS[unit], unit
        if "unit" in parts:
            return _start_of(unit, today - ("last" in parts) * UNITS[unit]), unit
        if "back" in parts:
            return today - timedelta(_DAYS_BACK[parts["back"]]), unit
        if "weekday" in parts:
            return today - timedelta((today.weekday() - _WEEKDAYS[parts["weekday"]]) % 7 or 7), unit
        if not (month := parts.get("month")):
            return date(year, 1, 1), "year"
        day = date(year, _MONTHS.get(month[:3]) or int(month), int(parts.get("day", 1)))
        return day, "day" if "day" in parts else "month"
    except (ValueError, OverflowError):
        return None, unit  # such as 30 February


def _start_of(unit: str, day: date) -> date:
    if unit == "week":
        return day - timedelta(day.weekday())
    return day if unit == "day" else day.replace(day=1, month=1 if unit == "year" else day.month)
