"""What the words and the attributes of two statements say about them. `new` is the later one."""

from collections.abc import Iterable, Mapping, Set

from mnemolog.projections.semantic.rules import grammar
from mnemolog.projections.semantic.rules.gist import TIME_FORMS, Gist, content

TASTES = ("like", "dislike")


def same_subject(new: Gist, old: Gist) -> bool:
    if not (new.who and old.who):
        # "I have a dog named Rex" and "My dog is called Rex" are about the same dog.
        whose, other = (new, old) if new.who else (old, new)
        is_had = other.kind.category == "family" and whose.who_terms <= other.words
        return not whose.who or (is_had and whose.attribute == other.attribute)
    if not grammar.THIRD_PERSON.isdisjoint((new.who.lower(), old.who.lower())):
        return True
    return new.who_terms == old.who_terms


def are_of_different_people(new: Gist, old: Gist) -> bool:
    is_of_somebody = old.kind.category == "family" or (old.who and old.attribute == "other")
    if new.ends and new.departed and is_of_somebody:
        return True
    if same_subject(new, old):
        return False
    # Whose parcel or prescription it is often goes unsaid.
    is_unsaid = not (new.who and old.who) and "service" in new.kind.fields & old.kind.fields
    if not is_unsaid or "one" in (new.kind.holds, old.kind.holds) or new.attribute == "job":
        return True
    whose, other = (new, old) if new.who else (old, new)
    # "I drive a Golf" and "My wife drives a Polo now"
    return other.text.lower().startswith("i ") and whose.text.lower().startswith("my ")


def are_akin(new: Gist, old: Gist) -> bool:
    return new.attribute == old.attribute or not new.kind.fields.isdisjoint(old.kind.fields)


def are_other_parts_of_a_time(new: Gist, old: Gist) -> bool:
    """A new hour leaves the day as it was."""
    ours, theirs = new.forms & TIME_FORMS.keys(), old.forms & TIME_FORMS.keys()
    return bool(ours and theirs) and ours.isdisjoint(theirs)


def says_the_same(new: Gist, old: Gist) -> bool:
    is_covered = bool(new.named) and all(share(value, old.words) == 1 for value in new.named)
    is_covered = is_covered and new.figures <= old.figures
    return is_covered and new.negated == old.negated


def each_says_more(new: Gist, old: Gist) -> bool:
    said = content(grammar.CHANGE_WORDING.sub("", grammar.LATELY.sub("", new.text))).keys()
    return bool(said - old.words and old.words - new.words)


def any_within(values: Iterable[Mapping[str, float]], words: Set[str], least: float) -> bool:
    return any(share(value, words) >= least for value in values)


def share(value: Mapping[str, float], words: Set[str]) -> float:
    """How much of what a value tells is among some words."""
    found = [telling for term, telling in value.items() if term in words]
    if len(found) == len(value):
        return float(bool(found))
    return sum(found) / sum(value.values())


def have_other_topics(new: Gist, old: Gist) -> bool:
    """The gate's code and the alarm's, or a work number and a mobile."""
    is_named = new.attribute == old.attribute and new.kind.nouns and new.topic and old.topic_terms
    return bool(is_named) and old.topic_terms.isdisjoint(new.words)
