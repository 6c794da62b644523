"""Random operations on a home whose worker keeps crashing, compared with a plain fold."""

import asyncio
import contextlib
import math
import random
import time

import pytest
from langgraph.checkpoint.base import empty_checkpoint

from mnemolog.langgraph import MnemologSaver
from mnemolog.projections.positions import ingress_key
from mnemolog.projections.store.shard import Shard
from mnemolog.streams import kafka_batches, kafka_log, times
from mnemolog.streams.kafka_log import KafkaLog
from mnemolog.streams.log import INGRESS_TOPICS, RECORD_TOPICS, Entry, Partition, partitions
from mnemolog.streams.sqlite_log import SqliteLog
from mnemolog.workers.worker import Worker
from tests.faults.model import EPISODIC_DAYS, THREAD_DAYS, Model
from tests.faults.safeguards import BREAKABLE
from tests.support.events import texts
from tests.support.seeds import SEEDS
from tests.support.sites import on_home

USERS = ["an", "binh", "chi"]
THREADS = {f"{user}-{number}": user for user in USERS for number in range(2)}


class Crash(BaseException):
    """No job catches it, so it ends the worker as a kill would."""


class Simulation:
    def __init__(self, new_site, monkeypatch, seed, kind="embedded"):
        self.random, self.model, self.count = random.Random(seed), Model(), 0
        self.steps_to_crash, self.crashes = math.inf, 0
        self.resendable = []
        self.days = [(0, 0)]
        """From which true instant on the model was at which day."""
        monkeypatch.setattr(times, "now", lambda: self._simulated(time.time_ns() // 1000))
        for reader in (kafka_batches, kafka_log):
            monkeypatch.setattr(reader, "Entry", self._entry)
        monkeypatch.setattr(KafkaLog, "append", self._crashing_later(KafkaLog.append))
        monkeypatch.setattr(Shard, "commit", self._crashing(Shard.commit))
        monkeypatch.setattr(SqliteLog, "_append", self._crashing(SqliteLog._append))
        policy = {"episodic": f"{EPISODIC_DAYS}d", "thread": f"{THREAD_DAYS}d"}
        self.site = new_site(kind, working=False, retention=policy)
        self.memory = self.site.open()

    def run(self, steps):
        weights = {
            self.append: 8, self.retry: 4, self.publish: 2, self.remember: 3, self.put_state: 3,
            self.checkpoint: 3, self.close: 1, self.forget: 3, self.wait: 3, self.crash: 5,
            self.erase: 1, self.rebuild: 1, self.restart: 1,
        }  # fmt: skip
        for operation in self.random.choices(list(weights), list(weights.values()), k=steps):
            operation()
            self.compare(operation.__name__)
        self.erase()
        self.compare("the end")
        self.compare_search()

    def append(self):
        self.memory.append(self._new_event())

    def retry(self):
        known = {*self.model.live(), *self.model.erased}
        if candidates := [event for event in self.resendable if _identity(event) in known]:
            self.memory.append(self.random.choice(candidates) | {"text": "a later copy"})

    def publish(self):
        """Through the inbox, whose ingress topic then loses its position and delivers them again."""
        ingress = ingress_key(Partition("inbox", 0))
        position = on_home(
            self.memory, lambda home: _value(home.positions.state_topic.get(ingress, {}))
        )
        self.site.publish("inbox", [(None, self._new_event()) for _ in range(2)])
        self.crash()
        self._work()
        on_home(self.memory, lambda home: home.positions.state_topic.put({ingress: position}))
        self._work()

    def remember(self):
        fact = (self.random.choice(USERS), self.random.choice("xy"), self._text())
        self.memory.remember(fact[2], user=fact[0], key=fact[1])
        self.model.facts.append(fact)

    def put_state(self):
        thread, value = self._thread(), self._text()
        self.memory.put_state(thread, value, user=THREADS[thread])
        self.model.put(thread, "state", THREADS[thread], value)

    def checkpoint(self):
        thread, value = self._thread(), self._text()
        versions = {"note": self.count}
        checkpoint = empty_checkpoint() | {
            "channel_values": {"note": value},
            "channel_versions": versions,
        }
        config = {
            "configurable": {"thread_id": thread, "checkpoint_ns": "", "user_id": THREADS[thread]}
        }
        MnemologSaver(self.memory).put(config, checkpoint, {}, versions)
        self.model.put(thread, "checkpoint", THREADS[thread], value)

    def close(self):
        self.memory.close_thread(thread := self._thread())
        self.model.close(thread)

    def forget(self):
        live = self.model.live()
        self.resendable = [
            event for event in self.resendable if _identity(event) in {*live, *self.model.erased}
        ]
        scope = self.random.choice(["user", "thread", "event"])
        if scope == "user":
            self.memory.forget(user=(user := self.random.choice(USERS)))
            self.model.forget_user(user)
        elif scope == "thread":
            self.memory.forget(thread=(thread := self._thread()))
            self.model.forget_thread(thread)
        elif live:
            user, thread, id = identity = self.random.choice(live)
            self.memory.forget(user=user, thread=thread, id=id)
            self.model.forget_event(identity)

    def wait(self):
        self.model.day += self.random.choice([0.7, 2.1, 4.2])  # no sum of these is a deadline
        time.sleep(0.002)  # Kafka keeps whole milliseconds
        self.days.append((time.time_ns() // 1000, self.model.day))
        time.sleep(0.002)

    def crash(self):
        self._work(crash_after=self.random.randrange(1, 25))

    def erase(self):
        self._work(crash_after=self.random.randrange(1, 80), erasing=True)
        self._work(erasing=True)
        assert all(erasure.state == "erased" for erasure in self.memory.erasures())

    def rebuild(self):
        self.memory.rebuild()

    def restart(self):
        self.memory.close()
        self.memory = self.site.open()

    def compare(self, after):
        memory, model = self.memory, self.model
        # Each thread keeps its order. Between threads none is promised, and the inbox keeps none.
        replayed = texts(sorted(memory.replay(), key=lambda event: event.thread))
        in_threads = [text for thread in sorted(THREADS) for text in model.texts(thread=thread)]
        assert replayed == in_threads, f"differs after {after}"
        for user in USERS:
            assert sorted(texts(memory.facts(user=user))) == model.current_facts(user), (
                f"differs after {after}"
            )
        for thread in THREADS:
            state = memory.get_state(thread)
            saved = MnemologSaver(memory).get({"configurable": {"thread_id": thread}})
            found = (
                texts(memory.messages(thread)),
                state and state.value,
                saved and saved["channel_values"]["note"],
            )
            expected = (
                model.texts(thread=thread),
                model.value(thread, "state"),
                model.value(thread, "checkpoint"),
            )
            assert found == expected, f"differs after {after}"

    def compare_search(self):
        for user in USERS:
            hits = self.memory.recall("note", user=user, tiers=["episodic"], k=1000)
            assert sorted(texts(hits)) == sorted(self.model.texts(user)), "differs in search"

    def _work(self, crash_after=math.inf, erasing=False):
        async def finished(home):
            await home.positions.sync(None)
            await home.ledger.hurry(home.ledger.unfinished if erasing else ())
            while erasing and home.ledger.unfinished:
                await asyncio.sleep(0.01)

        async def work(home):
            everything = set(partitions(home.repository.log, *RECORD_TOPICS, *INGRESS_TOPICS))
            worker = Worker(home, lambda: everything, fed=False, give_up_after_s=20)
            tasks = [asyncio.create_task(job) for job in (worker.run(), finished(home))]
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            self.steps_to_crash = math.inf
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            with contextlib.suppress(Crash, BaseExceptionGroup):
                done.pop().result()

        self.steps_to_crash = crash_after
        on_home(self.memory, work)

    def _simulated(self, instant):
        return instant + int(max(day for at, day in self.days if at <= instant) * 86_400e6)

    def _entry(self, offset, timestamp, *rest):
        """The broker's clock cannot be moved, so its times are moved as they are read."""
        return Entry(offset, self._simulated(timestamp), *rest)

    @contextlib.contextmanager
    def _chances_to_crash(self):
        self._step()
        yield
        self._step()

    def _step(self):
        self.steps_to_crash -= 1
        if self.steps_to_crash == 0:
            self.crashes += 1
            raise Crash

    def _crashing(self, commit):
        return lambda *given, **options: self._chances_to_crash()(commit)(*given, **options)

    def _crashing_later(self, append):
        async def crashing(log, messages):
            with self._chances_to_crash():
                return await append(log, messages)

        return crashing

    def _new_event(self):
        thread = self._thread()
        user = THREADS[thread] if self.random.random() < 0.8 else self.random.choice(USERS)
        event = {
            "type": "note",
            "text": self._text(),
            "id": str(self.count),
            "user": user,
            "thread": thread,
        }
        self.model.append(*_identity(event), event["text"])
        self.resendable.append(event)
        return event

    def _thread(self):
        return self.random.choice(list(THREADS))

    def _text(self):
        self.count += 1
        return f"note {self.count}"


def _identity(event):
    return event["user"], event["thread"], event["id"]


async def _value(value):
    return value


@pytest.mark.parametrize("seed", SEEDS)
def test_a_home_agrees_with_a_plain_fold(new_site, monkeypatch, seed):
    simulation = Simulation(new_site, monkeypatch, seed)
    simulation.run(steps=80)
    assert simulation.crashes


@pytest.mark.parametrize("seed", SEEDS)
def test_so_does_one_on_kafka(new_site, monkeypatch, seed):
    simulation = Simulation(new_site, monkeypatch, seed, "cluster")
    simulation.run(steps=60)
    assert simulation.crashes


@pytest.mark.parametrize(("broken", "after"), [("fences", "forget"), ("deduplication", "")])
def test_it_notices_a_broken_safeguard(new_site, monkeypatch, broken, after):
    BREAKABLE[broken](monkeypatch)
    with pytest.raises(AssertionError, match=f"differs after {after}"):
        Simulation(new_site, monkeypatch, 0).run(steps=80)
