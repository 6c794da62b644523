from datetime import UTC, datetime

import pytest

from mnemolog import Event, InvalidInput


def nested(depth):
    return {"in": nested(depth - 1)} if depth else 1


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"text": 5}, "text: Input should be a valid string"),
        ({"text": None}, "a message needs text"),
        ({"text": "\ud800"}, "text: "),
        ({"user": ""}, "user: String should have at least 1"),
        ({"user": True}, "user: "),
        ({"thread": "t" * 2000}, "thread: String should have at most 1024"),
        ({"about": "lan"}, "about: "),
        ({"role": "boss"}, "role: "),
        ({"time": "01/02/2024"}, "time: either number could be the month"),
        ({"time": "9999-12-31T23:59:59-12:00"}, "time: not a time"),
        ({"ttl": "soon"}, "ttl: 'soon' is not a duration"),
        ({"data": {"x": [float("nan")]}}, r"data.x\[0\] is not a finite number"),
        ({"data": {"x": 2**64}}, "data.x does not fit in 64 bits"),
        ({"data": {"x": {1: 2}}}, "data.x has a key that is not text"),
        ({"data": {"x": b"raw"}}, "data.x is a bytes"),
        ({"data": nested(101)}, "nested more than 100"),
        ({"type": "tool_call"}, "data.tool"),
        ({"type": "task_finished", "data": {"success": "yes"}}, "data.success"),
        ({"txt": "typo"}, "nearest known one is 'text'"),
    ],
)
def test_a_bad_event_is_refused_with_its_field_and_reason(fields, message):
    with pytest.raises(InvalidInput, match=message):
        Event.parse({"text": "hello"} | fields)


@pytest.mark.parametrize(
    "time", ["2026-03-02T02:00:00", "2026-03-02 09:00+07:00", 1772416800, "1772416800000"]
)
def test_times_are_read_as_instants_and_no_zone_means_utc(time):
    assert Event(text="hello", time=time).time == datetime(2026, 3, 2, 2, tzinfo=UTC)


def test_a_refusal_does_not_repeat_private_values():
    with pytest.raises(InvalidInput) as refusal:
        Event(text="hello", role="my secret")
    assert "secret" not in str(refusal.value)
