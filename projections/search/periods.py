"""The days that a query names, and how near each document lies to them."""

import calendar
import re
from collections.abc import Iterator
from datetime import date, timedelta

import numpy as np
from dateutil.relativedelta import relativedelta
from numpy.typing import NDArray

from mnemolog.projections.search.corpus import Numbers
from mnemolog.projections.search.terms import fold
from mnemolog.streams.times import SECOND, to_datetime

Period = tuple[date, date]
"""A first day, and the day after the last."""

_DAY = 86_400 * SECOND
_EPOCH = date(1970, 1, 1)
_FADES_IN_DAYS = 7
"""People tell of a thing in the days after it."""
_MAX_PERIODS = 64

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = (
    r"(?P<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b\.?"
)
_YEAR = r"(?P<year>(?:19|20)\d\d)(?!\d)"
_NTH = r"(?P<day>\d\d?)(?:st|nd|rd|th)?\b"
_DATES = [
    re.compile(pattern)
    for pattern in (
        rf"(?<!\d){_YEAR}[-/年](?P<month>\d\d?)(?!\d)(?:[-/月](?P<day>\d\d?)(?!\d))?",
        rf"\b(?:(?P<day>\d\d?) )?thang (?P<month>\d\d?)\b(?:(?: nam |/){_YEAR})?",
        rf"\b{_NTH} (?:of )?{_MONTH}(?:,? {_YEAR})?",
        rf"\b{_MONTH} {_NTH}(?:,? {_YEAR})?",
        rf"\b{_MONTH},? (?:of )?{_YEAR}",
        rf"\b(?:in|of|during|last|this|early|late|mid)[ -]{_MONTH}",
        rf"\b(?:in|of|during|nam) {_YEAR}",
    )
]
_COUNTS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_AGO = re.compile(rf"\b(\d{{1,3}}|a|{'|'.join(_COUNTS)}) (day|week|month|year)s? ago\b")
_RECENT = re.compile(r"\b(today|yesterday|(?:this|last) (?:week|month|year))\b")
_UNITS = {
    "day": relativedelta(days=1),
    "week": relativedelta(weeks=1),
    "month": relativedelta(months=1),
    "year": relativedelta(years=1),
}


def nearness(query: str, times: Numbers, now: int) -> NDArray[np.float64] | None:
    """1 within a period that the query names, and fading after it. None if it names none."""
    text, today = fold(query), to_datetime(now).date()
    periods = [*_relative(text, today), *_stated(text, times)][:_MAX_PERIODS]
    if not periods:
        return None
    days, near = times / _DAY, np.zeros(len(times))
    for first, end in periods:
        faded = np.exp(-np.maximum(days - (end - _EPOCH).days, 0) / _FADES_IN_DAYS)
        # A day begins up to 14 hours before it does in UTC.
        near = np.maximum(near, np.where(days >= (first - _EPOCH).days - 14 / 24, faded, 0))
    return near


def _stated(text: str, times: Numbers) -> Iterator[Period]:
    """A date without a year means that date in any year that has documents."""
    for pattern in _DATES:
        for match in pattern.finditer(text):
            year, month, day = map(match.groupdict().get, ("year", "month", "day"))
            number = month and (month if month.isdigit() else _MONTHS.index(month[:3]) + 1)
            for one in [int(year)] if year else _years(times):
                try:
                    yield _period(one, int(number or 0), int(day or 0))
                except (ValueError, OverflowError):
                    continue  # such as 30 February
        text = pattern.sub("|", text)


def _years(times: Numbers) -> list[int]:
    days = np.unique(times // _DAY).astype("datetime64[D]")
    return [1970 + int(year) for year in np.unique(days.astype("datetime64[Y]").astype(int))[::-1]]


def _period(year: int, month: int, day: int) -> Period:
    if not month:
        return date(year, 1, 1), date(year + 1, 1, 1)
    first = date(year, month, day or 1)
    return first, first + timedelta(1 if day else calendar.monthrange(year, month)[1])


def _relative(text: str, today: date) -> Iterator[Period]:
    named = [
        (int(count) if count.isdigit() else 1 if count == "a" else _COUNTS.index(count) + 1, unit)
        for count, unit in _AGO.findall(text)
    ]
    for words in _RECENT.findall(text):
        unit = words.partition(" ")[2] or "day"
        named.append((int(words.startswith(("last", "yesterday"))), unit))
    for count, unit in named:
        try:
            day = today - count * _UNITS[unit]
            monday = day - timedelta(day.weekday())
            yield {
                "day": _period(day.year, day.month, day.day),
                "week": (monday, monday + timedelta(7)),
                "month": _period(day.year, day.month, 0),
                "year": _period(day.year, 0, 0),
            }[unit]
        except (ValueError, OverflowError):
            continue  # beyond the calendar
