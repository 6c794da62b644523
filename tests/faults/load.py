"""Writers and readers that record how each operation ended, and the judge of their history."""

import itertools
import random
import threading
from collections import Counter, defaultdict

from mnemolog import Conflict, Memory, MnemologError, UnknownOutcome
from tests.support.events import ids

SUCCEEDED, FAILED, UNKNOWN = "succeeded", "failed", "unknown"
WRITERS, READERS = 3, 2


class Load:
    def __init__(self, folder, seed):
        self.outcomes = Counter()
        self.anomalies = []
        self.victims = {}
        """Each user whose erasure was acknowledged, and the marker that they had written."""
        self._folder, self._seed = folder, seed
        self._appends = defaultdict(list)
        self._increments = Counter()
        self._facts = defaultdict(list)
        self._numbers = itertools.count()
        self._stop = threading.Event()
        self._recording = threading.Lock()
        roles = [self._write] * WRITERS + [self._read] * READERS
        self._threads = [threading.Thread(target=self._play, args=one) for one in enumerate(roles)]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        for thread in self._threads:
            thread.join()

    def plant_victim(self, memory):
        number = next(self._numbers)
        user, marker = f"victim-{number}", f"SECRET{number}X"
        event = {
            "id": "secret",
            "role": "user",
            "text": f"I live in {marker}",
            "user": user,
            "thread": user,
        }
        self._persist(lambda: memory.append(event))
        return user, marker, event

    def erase_victim(self, memory, user, marker, event):
        self._persist(lambda: memory.forget(user=user))
        self.victims[user] = marker
        self._attempt(lambda: memory.append(event))

    def judge(self, memory):
        """With the load stopped and every part back."""
        for thread, attempts in self._appends.items():
            found = ids(memory.messages(thread))
            self._judge_thread(thread, found, attempts)
            if found != ids(memory.replay(thread=thread)):
                self.anomalies.append(f"{thread}: replay and messages differ")
            if set(found) != set(
                ids(memory.recall("note", thread=thread, tiers=["episodic"], k=10_000))
            ):
                self.anomalies.append(f"{thread}: recall and messages differ")
        least, total = self._increments[SUCCEEDED], getattr(memory.get_state("counter"), "value", 0)
        if not least <= total <= least + self._increments[UNKNOWN]:
            self.anomalies.append(f"the counter is {total} after {dict(self._increments)}")
        for user, attempts in self._facts.items():
            last = max((at for at, (_, how) in enumerate(attempts) if how == SUCCEEDED), default=0)
            possible = {
                text for at, (text, how) in enumerate(attempts) if at == last or how != SUCCEEDED
            }
            current = [fact.text for fact in memory.facts(user=user) if fact.key == "latest"]
            if len(current) != 1 or current[0] not in possible:
                self.anomalies.append(f"{user}: the current fact is {current}")
        for user in self.victims:
            self._look_for(memory, user)

    def _play(self, number, role):
        chance = random.Random(f"{self._seed}-{number}")
        try:
            with Memory(self._folder) as memory:
                while not self._stop.wait(0.1):
                    role(memory, number, chance)
        except Exception as error:
            self.anomalies.append(f"client {number} ended with {error!r}")

    def _write(self, memory, number, chance):
        user, roll = f"writer-{number}", chance.random()
        if roll < 0.7:
            self._append(memory, user, f"{user}-{chance.randrange(3)}", chance)
        elif roll < 0.88:
            self._increment(memory)
        elif roll < 0.94:
            text = f"fact {next(self._numbers)}"
            outcome, _ = self._attempt(lambda: memory.remember(text, user=user, key="latest"))
            self._facts[user].append((text, outcome))
        elif roll < 0.995:
            brief = {"type": "note", "text": "soon gone", "thread": "brief", "ttl": "1s"}
            self._attempt(lambda: memory.append(brief))
        else:
            self.erase_victim(memory, *self.plant_victim(memory))

    def _append(self, memory, user, thread, chance):
        id = str(next(self._numbers))
        event = {
            "id": id,
            "type": "note",
            "text": f"note {int(id) % 50}",
            "user": user,
            "thread": thread,
        }
        for _ in range(chance.choice([1, 1, 1, 2])):  # sometimes twice, whatever the outcome
            self._appends[thread].append((id, self._attempt(lambda: memory.append(event))[0]))

    def _increment(self, memory):
        outcome, state = self._attempt(lambda: memory.get_state("counter"))
        if outcome == SUCCEEDED:
            value, version = (state.value, state.version) if state else (0, 0)
            outcome, _ = self._attempt(
                lambda: memory.put_state("counter", value + 1, expected_version=version)
            )
            with self._recording:
                self._increments[outcome] += 1

    def _read(self, memory, number, chance):
        if threads := list(self._appends):
            thread = chance.choice(threads)
            acknowledged = {id for id, outcome in self._appends[thread][:] if outcome == SUCCEEDED}
            outcome, events = self._attempt(lambda: memory.messages(thread))
            if outcome == SUCCEEDED and (missing := acknowledged - set(ids(events))):
                self.anomalies.append(f"{thread}: a read missed {sorted(missing)[:5]}")
            self._attempt(lambda: memory.recall("note", thread=thread))
        if victims := list(self.victims):
            self._attempt(lambda: self._look_for(memory, chance.choice(victims)))

    def _look_for(self, memory, user):
        reads = memory.messages(user), memory.facts(user=user), memory.recall("live", user=user)
        if self.victims[user] in repr(reads):
            self.anomalies.append(f"{user} was read after being forgotten")

    def _judge_thread(self, thread, found, attempts):
        outcomes = defaultdict(set)
        for id, outcome in attempts:
            outcomes[id].add(outcome)
        acknowledged = [id for id in outcomes if SUCCEEDED in outcomes[id]]
        if len(found) != len(set(found)):
            self.anomalies.append(f"{thread}: an event counts twice")
        if [id for id in found if SUCCEEDED in outcomes[id]] != acknowledged:
            self.anomalies.append(f"{thread}: acknowledged events are lost or out of order")
        if phantoms := [id for id in found if outcomes[id] <= {FAILED}]:
            self.anomalies.append(f"{thread}: {phantoms} are stored though they failed")

    def _persist(self, operation):
        for _ in range(200):
            if self._attempt(operation)[0] == SUCCEEDED:
                return
        raise AssertionError("an operation never succeeded")

    def _attempt(self, operation):
        try:
            outcome, result = SUCCEEDED, operation()
        except UnknownOutcome:
            outcome, result = UNKNOWN, None
        except MnemologError as error:
            outcome, result = FAILED, error
        with self._recording:
            self.outcomes["lost a race" if isinstance(result, Conflict) else outcome] += 1
        return outcome, result
