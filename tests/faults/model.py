"""A plain fold of what was asked for: what a home should answer, with none of its machinery."""

from dataclasses import dataclass, field

EPISODIC_DAYS, THREAD_DAYS = 10, 5


@dataclass
class Model:
    day: float = 0
    events: dict = field(default_factory=dict)
    """(user, thread, id) to (text, day), for each identity that has been taken and not erased."""
    erased: set = field(default_factory=set)
    facts: list = field(default_factory=list)
    """(user, key, text), in order."""
    tiers: dict = field(default_factory=dict)
    """(thread, "state" or "checkpoint") to (user, value)."""
    written: dict = field(default_factory=dict)
    """Each thread's last write."""

    def append(self, user, thread, id, text):
        identity = (user, thread, id)
        if identity not in self.events and identity not in self.erased:
            self.events[identity] = (text, self.day)
            self._touch(thread)

    def put(self, thread, slot, user, value):
        self._touch(thread)
        self.tiers[thread, slot] = (user, value)

    def close(self, thread):
        self._touch(thread)
        self._drop_tiers(lambda own, user: own == thread)

    def forget_user(self, user):
        self._erase(lambda identity: identity[0] == user)
        self._drop_tiers(lambda thread, owner: owner == user)
        self.facts = [fact for fact in self.facts if fact[0] != user]

    def forget_thread(self, thread):
        self._erase(lambda identity: identity[1] == thread)
        self._drop_tiers(lambda own, user: own == thread)

    def forget_event(self, identity):
        self._erase(identity.__eq__)

    def live(self):
        return [key for key, (_, day) in self.events.items() if self.day - day < EPISODIC_DAYS]

    def texts(self, user=None, thread=None):
        chosen = (key for key in self.live() if user in (None, key[0]) and thread in (None, key[1]))
        return [self.events[key][0] for key in chosen]

    def current_facts(self, user):
        return sorted({key: text for owner, key, text in self.facts if owner == user}.values())

    def value(self, thread, slot):
        return None if self._is_idle(thread) else self.tiers.get((thread, slot), (None, None))[1]

    def _is_idle(self, thread):
        return self.day - self.written.get(thread, self.day) >= THREAD_DAYS

    def _touch(self, thread):
        if self._is_idle(thread):
            self._drop_tiers(lambda own, user: own == thread)
        self.written[thread] = self.day

    def _erase(self, matches):
        for identity in filter(matches, list(self.events)):
            del self.events[identity]
            self.erased.add(identity)

    def _drop_tiers(self, matches):
        self.tiers = {key: kept for key, kept in self.tiers.items() if not matches(key[0], kept[0])}
