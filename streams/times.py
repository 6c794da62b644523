"""Instants and durations. Inside mnemolog both are whole microseconds."""

import re
import time
from datetime import UTC, date, datetime, timedelta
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


def now() -> int:
    return time.time_ns() // 1000


def to_datetime(instant: int) -> datetime:
    return _EPOCH + timedelta(microseconds=instant)


def to_instant(moment: object) -> int:
    return (parse_time(moment) - _EPOCH) // _MICROSECOND


def parse_time(value: object) -> datetime:
    """Read a datetime, a date, ISO 8601 text or a Unix time. No zone means UTC."""
    try:
        moment = _read_time(value)
        moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
        moment.astimezone(UTC)  # overflows at the two ends of the calendar
    except (ValueError, OverflowError):
        raise InvalidInput(
            "not a time; write ISO 8601, such as 2026-03-02T09:00:00+07:00"
        ) from None
    return moment


def _read_time(value: object) -> datetime:
    if isinstance(value, datetime):
        return value
    if isinstance(value, date):
        return datetime(value.year, value.month, value.day, tzinfo=UTC)
    if isinstance(value, str):
        text = value.strip()
        if not _EPOCH_TEXT.fullmatch(text):
            return datetime.fromisoformat(text.upper())
        value = float(text)
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise ValueError
    # Seconds pass 1e11 only in the year 5138, so a larger number counts a smaller unit.
    for per_second in (1, 10**3, 10**6, 10**9):
        if abs(value) < 1e11 * per_second:
            return _EPOCH + timedelta(seconds=value / per_second)
    raise ValueError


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
