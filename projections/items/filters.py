"""LangGraph's filters on an item's value, and its patterns for namespaces."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from mnemolog.streams.errors import refuse_unknown

Test = Callable[[Any], bool]

_ORDERINGS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}
_EQUALITIES = {"$eq": operator.eq, "$ne": operator.ne}


def fields_test(filter: Mapping[str, Any]) -> Test:
    tests = {field: _test(wanted) for field, wanted in filter.items()}
    return lambda value: (
        isinstance(value, dict) and all(test(value.get(field)) for field, test in tests.items())
    )


def begins(namespace: Sequence[str], pattern: Sequence[str]) -> bool:
    pairs = zip(pattern, namespace, strict=False)
    return len(pattern) <= len(namespace) and all(wanted in ("*", own) for wanted, own in pairs)


def _test(wanted: Any) -> Test:
    if isinstance(wanted, dict) and any(name.startswith("$") for name in wanted):
        refuse_unknown("operator", wanted, [*_EQUALITIES, *_ORDERINGS])
        return lambda value: all(_holds(name, value, bound) for name, bound in wanted.items())
    if isinstance(wanted, dict):
        return fields_test(wanted)
    if isinstance(wanted, list | tuple):
        tests = [_test(one) for one in wanted]
        return lambda value: (
            isinstance(value, list)
            and len(value) == len(tests)
            and all(test(one) for test, one in zip(tests, value, strict=True))
        )
    return lambda value: bool(value == wanted)


def _holds(name: str, value: Any, bound: Any) -> bool:
    if name in _EQUALITIES:
        return bool(_EQUALITIES[name](value, bound))
    try:
        return bool(_ORDERINGS[name](float(value), float(bound)))
    except (TypeError, ValueError):  # dates, say, are ordered as text; a missing field is not
        both_text = isinstance(value, str) and isinstance(bound, str)
        return both_text and bool(_ORDERINGS[name](value, bound))
