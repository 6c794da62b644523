"""A process with a home open forks, as `multiprocessing` and `gunicorn --preload` make it."""

import subprocess
import sys

import httpx
import psutil
import pytest

from mnemolog.stack.servers import free_port
from tests.support.events import said, texts
from tests.support.sites import eventually

MINILM = {"model": "Xenova/all-MiniLM-L6-v2"}
FORKING = """
import multiprocessing, sys
from mnemolog import Memory

def note(memory, text):
    memory.append({"user": "ola", "thread": "t", "role": "user", "text": text})

def child():
    own = Memory(sys.argv[1]) if sys.argv[2] == "its own" else memory
    note(own, "first of the child")
    opened.set()
    closed.wait()
    for number in range(10):
        note(own, f"ferry {number}")
    own.sync(timeout=200)
    assert len(own.recall("ferry", user="ola", k=50, tiers=["episodic"])) == 12

memory = Memory(sys.argv[1])
note(memory, "of the parent")
memory.sync(timeout=200)
assert memory.recall("parent", user="ola")
fork = multiprocessing.get_context("fork")
opened, closed = fork.Event(), fork.Event()
process = fork.Process(target=child, daemon=True)
process.start()
assert opened.wait(100)
assert len(memory.messages("t")) == 2
memory.close()
closed.set()
process.join(100)
sys.exit(process.exitcode != 0)
"""

APPLICATION = """
import os
from mnemolog import Memory

memory = Memory(os.environ["HOME_FOLDER"])
memory.append({"user": "ola", "thread": "t", "text": "at start"})

def app(request, respond):
    memory.append({"user": "ola", "thread": "t", "text": request["PATH_INFO"]})
    respond("200 OK", [])
    return [str(len(memory.recall("start", user="ola"))).encode()]
"""


@pytest.mark.parametrize(("uses", "embedder"), [("its own", MINILM), ("the inherited one", {})])
def test_a_child_loses_nothing_when_its_parent_closes(new_site, kind, uses, embedder):
    site = new_site(kind, embedder=embedder)
    subprocess.run([sys.executable, "-c", FORKING, site.folder, uses], check=True, timeout=250)
    expected = ["of the parent", "first of the child", *(f"ferry {n}" for n in range(10))]
    assert texts(site.open().messages("t")) == expected


INDEXING = """
import multiprocessing, sys, threading
from mnemolog.projections.search.corpus import Corpus, Document

class Held(list):
    def __len__(self):
        inside.set()
        threading.Event().wait()

inside = threading.Event()
threading.Thread(target=lambda: Corpus(Held()).segments, daemon=True).start()
inside.wait()
other = Corpus([Document(id="a", tier="episodic", text="ferry", time=0)])
process = multiprocessing.get_context("fork").Process(target=lambda: other.segments, daemon=True)
process.start()
process.join(60)
sys.exit(process.exitcode != 0)
"""


def test_a_child_can_search_though_a_thread_was_indexing_when_it_was_forked():
    subprocess.run([sys.executable, "-c", INDEXING], check=True, timeout=120)


def test_preloaded_gunicorn_workers_go_on_when_their_master_is_killed(new_site, tmp_path):
    site, port = new_site(embedder=MINILM), free_port()
    (tmp_path / "application.py").write_text(APPLICATION)
    command = ["-m", "gunicorn", "--preload", "-w", "2", "-b", f"127.0.0.1:{port}", "-t", "200"]
    master = subprocess.Popen(
        [sys.executable, *command, "-e", f"HOME_FOLDER={site.folder}", "application:app"],
        cwd=tmp_path,
    )
    workers = []
    try:
        eventually(lambda: len(psutil.Process(master.pid).children()) == 2)
        workers = psutil.Process(master.pid).children()
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=200, trust_env=False) as web:
            assert all(web.get(f"/{number}").status_code == 200 for number in range(6))
        for worker in workers:
            worker.suspend()
        master.kill()
        master.wait()
        # The children must not keep the dead master's claim to be the home's worker.
        memory = site.open()
        memory.sync(memory.append(said("afterwards", "ola", "t")).position, timeout=100)
        assert texts(memory.messages("t")) == [
            "at start",
            *map("/{}".format, range(6)),
            "afterwards",
        ]
    finally:
        for process in (master, *workers):
            process.kill()
