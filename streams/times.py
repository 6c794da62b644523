"""Instants and durations. Inside mnemolog both are whole microseconds."""

import re
import time
from datetime import MAXYEAR, MINYEAR, UTC, date, datetime, timedelta, timezone
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator

from mnemolog.streams.errors import InvalidInput

SECOND = 1_000_000
NEVER = 2**62
"""Later than any instant, and longer than any duration."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_UNITS = {"d": 86_400 * SECOND, "h": 3_600 * SECOND, "m": 60 * SECOND, "s": SECOND}
_DURATION = re.compile(r"([0-9]{1,9})([dhms])")
_LONGEST = 365_000 * _UNITS["d"]
_EPOCH_TEXT = re.compile(r"[0-9]{9,19}(\.[0-9]+)?")
_DAY_AND_MONTH = re.compile(r"(?<![0-9:./-])([0-9]{1,2})[./-]([0-9]{1,2})[./-][0-9]{4}")
_YEAR = re.compile(r"(?<![0-9+:])[0-9]{4}(?![0-9])")
_LONGEST_TIME_TEXT = 100
# JavaScript writes "GMT+0700 (Indochina Time)", whose sign dateutil would turn round.
_AROUND_AN_OFFSET = re.compile(r"(GMT|UTC) ?(?=[+-][0-9])|(?<=[+-][0-9]{4}) (\(.*\)|[A-Z]{3,5})$")


def now() -> int:
    return time.time_ns() // 1000


def to_datetime(instant: int) -> datetime:
    return _EPOCH + timedelta(microseconds=instant)


def to_instant(moment: object) -> int:
    if type(moment) is datetime and moment.tzinfo is UTC:
        return (moment - _EPOCH) // _MICROSECOND
    return (parse_time(moment) - _EPOCH) // _MICROSECOND


def parse_time(value: object, *, day_first: bool | None = None) -> datetime:
    """Read a datetime, a date, a Unix time, or text with only one reading. No zone means UTC.

    `day_first` settles dates such as 01/02/2026.
    """
    try:
        moment = _read_time(value, day_first)
        moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
        if moment.year in (MINYEAR, MAXYEAR):
            moment.astimezone(UTC)  # which may overflow
    except InvalidInput:
        raise
    except (ValueError, ArithmeticError):
        raise InvalidInput(
            "not a time; write ISO 8601, such as 2026-03-02T09:00:00+07:00"
        ) from None
    return moment


def _read_time(value: object, day_first: bool | None) -> datetime:
    if isinstance(value, str):
        text = value.strip().upper()
        if ":" in text or not _EPOCH_TEXT.fullmatch(text):
            try:
                return datetime.fromisoformat(text)
            except ValueError:
                return _read_spelling(text, day_first)
        value = float(text)
    if isinstance(value, datetime):
        return value
    if isinstance(value, date):
        return datetime(value.year, value.month, value.day, tzinfo=UTC)
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise ValueError
    # Seconds pass 1e11 only in the year 5138, so a larger number counts a smaller unit.
    for per_second in (1, 10**3, 10**6, 10**9):
        if abs(value) < 1e11 * per_second:
            return _EPOCH + timedelta(seconds=value / per_second)
    raise ValueError


def _read_spelling(text: str, day_first: bool | None) -> datetime:
    """dateutil guesses whatever is missing or unclear, so each of its guesses is ruled out here."""
    from dateutil import parser

    if len(text) > _LONGEST_TIME_TEXT or not _YEAR.search(text):
        raise ValueError
    text = _AROUND_AN_OFFSET.sub("", text)
    numbers = _DAY_AND_MONTH.search(text)
    if numbers and day_first is None:
        first, second = int(numbers[1]), int(numbers[2])
        if first != second and max(first, second) <= 12:
            raise InvalidInput("either number could be the month; write the date as 2026-03-02")
        day_first = first > 12
    one, other = (
        parser.parse(text, default=filler, dayfirst=bool(numbers and day_first), tzinfos=_zone)
        for filler in (datetime(2000, 1, 1, tzinfo=UTC), datetime(2004, 3, 3, tzinfo=UTC))
    )
    if one != other:
        raise ValueError
    if numbers and one.day != int(numbers[1 if day_first else 2]):
        raise InvalidInput("its day and month are in the other order")
    return one


def _zone(name: str | None, offset_s: int | None) -> timezone:
    if name and offset_s is None:
        raise InvalidInput(
            "a zone's abbreviation has several meanings; write its offset, as +07:00"
        )
    return timezone(timedelta(seconds=offset_s or 0))


def parse_duration(text: str) -> int:
    match = _DURATION.fullmatch(text)
    length = int(match[1]) * _UNITS[match[2]] if match else 0
    if not SECOND <= length <= _LONGEST:
        raise InvalidInput(
            f"{text[:40]!r} is not a duration; write a whole number and one of s, m, h, d, "
            "from 1s to 365000d"
        )
    return length


def _checked_duration(text: str) -> str:
    parse_duration(text)
    return text


When = Annotated[datetime | str, BeforeValidator(parse_time)]
Duration = Annotated[str, AfterValidator(_checked_duration)]
