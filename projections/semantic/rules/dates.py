"""Resolves "yesterday" or "since 2018" against the time at which it was said."""

import re
from dataclasses import replace
from datetime import datetime, timedelta

from dateutil.relativedelta import relativedelta

from mnemolog.projections.search.terms import fold
from mnemolog.projections.semantic.rules.knowledge import Language
from mnemolog.projections.semantic.statements import Dates
from mnemolog.streams.times import to_instant

_FORMS = ("range", "ago", "lasted", "calendar", "last", "this", "day")
_NEWS = timedelta(days=366)
"""A change told within this long is taken to hold still. An older one may be a memory."""


def date_phrase(language: Language, text: str) -> re.Match[str] | None:
    return next(filter(None, (language.dates[form].search(text) for form in _FORMS)), None)


def resolve(language: Language, phrase: re.Match[str], said_at: datetime) -> Dates | None:
    """None for a date that lies ahead, or does not exist."""
    parts = {name: fold(text) for name, text in phrase.groupdict().items() if text}
    today = said_at.replace(hour=0, minute=0, second=0, microsecond=0)
    try:
        if "unit" in parts:
            unit = language.units[parts["unit"]]
            count = parts.get("count", "0" if phrase.re is language.dates["this"] else "1")
            start = today - _span(unit, language.numbers.get(count) or int(count))
            if "count" not in parts:
                start = _start_of(unit, start)
        elif "weekday" in parts:
            back = (today.weekday() - language.weekdays.index(parts["weekday"])) % 7 or 7
            start, unit = today - timedelta(days=back), "days"
        elif "day" in parts:
            start, unit = today - timedelta(days=language.days[parts["day"]]), "days"
        else:
            start, unit = _on_calendar(language, parts, today)
        dates = dated(start, unit, said_at)
        if "until" in parts:
            end = start.replace(year=int(parts["until"]))
            end = end if end > start else start + _span("years", 1)
            return Dates(valid_from=dates.valid_from, valid_to=to_instant(end), zone=dates.zone)
    except (ValueError, OverflowError, KeyError):
        return None
    if start > said_at:
        return None
    return replace(dates, current=True) if language.dates["ongoing"].match(phrase[0]) else dates


def dated(start: datetime, unit: str, said_at: datetime) -> Dates:
    """For something that began within one unit of `start`."""
    latest = start + _span(unit, 1)
    return Dates(
        valid_from=to_instant(start),
        latest=to_instant(latest),
        current=said_at - latest < _NEWS,
        zone=int((said_at.utcoffset() or timedelta()).total_seconds()),
    )


def _on_calendar(
    language: Language, parts: dict[str, str], today: datetime
) -> tuple[datetime, str]:
    if "iso" in parts:
        return datetime.fromisoformat(parts["iso"]).replace(tzinfo=today.tzinfo), "days"
    if "only_year" in parts:
        return today.replace(year=int(parts["only_year"]), month=1, day=1), "years"
    name, day = parts["month"], parts.get("date") or parts.get("date_after")
    month = int(name) if name.isdigit() else language.months.index(name) + 1
    start = today.replace(year=int(parts.get("year", today.year)), month=month, day=int(day or 1))
    if "year" not in parts and start > today:
        start -= _span("years", 1)
    return start, "days" if day else "months"


def _start_of(unit: str, day: datetime) -> datetime:
    if unit == "weeks":
        return day - timedelta(days=day.weekday())
    if unit == "days":
        return day
    return day.replace(day=1, month=1 if unit == "years" else day.month)


def _span(unit: str, count: int) -> relativedelta:
    return relativedelta(**{unit: count})  # type: ignore[arg-type]
