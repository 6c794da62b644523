"""Reads what other people's clients put on the inbox."""

from mnemolog.projections import dead_letters, episodic
from mnemolog.streams.errors import InvalidInput
from mnemolog.streams.events import DEFAULT_TENANT, Event
from mnemolog.streams.labels import Hasher, Labels
from mnemolog.streams.log import Entry, Partition
from mnemolog.streams.records import Draft, encode
from mnemolog.streams.values import MAX_BYTES, parse_json

_SURELY_FITS_BYTES = MAX_BYTES // 8


def read_entry(hasher: Hasher, door: Partition, entry: Entry) -> Draft:
    """An event, or else a dead letter. The same entry always gives the same identity."""
    try:
        if entry.value is None:
            raise InvalidInput("no value; deletion requests belong on the deletions topic")
        fields = parse_json(entry.value)
        if isinstance(fields, dict) and fields.get("id") is None:
            fields["id"] = hasher("inbox", door.number, entry.offset, entry.timestamp)
        event = Event.parse(fields)
        labels = Labels(hasher, event.tenant or DEFAULT_TENANT)
        draft = episodic.to_draft(event, labels, recorded_at=entry.timestamp)
        if len(entry.value) > _SURELY_FITS_BYTES:
            encode(draft)
        return draft
    except InvalidInput as refusal:
        return dead_letters.to_draft(hasher, door, entry, str(refusal))
