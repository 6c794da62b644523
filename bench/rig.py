"""What the parts share: real servers, fresh homes with a worker each, and the peers."""

import contextlib
import json
import os
import secrets
import subprocess
import sys
import tempfile
import venv
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import tomlkit

from bench.data import Json, Labelled, locomo
from bench.postgres import running_postgres
from mnemolog.projections.search.settings import STATIC, EmbedderSettings
from mnemolog.stack.programs import cache_folder
from mnemolog.stack.servers import KafkaServer, RedisServer, free_port

PEERS = ("PostgresStore", "mem0")

_HERE = Path(__file__).parent


class Servers(NamedTuple):
    kafka: KafkaServer
    redis: RedisServer


class Answer(NamedTuple):
    hits: list[str]
    seconds: float


class Peer:
    """A process that has taken in a set's events, and waits for questions."""

    def __init__(self, process: subprocess.Popen[str], task: Json) -> None:
        self._process = process
        self.ingest_s: float = self._send(task)

    def ask(self, questions: Sequence[Json]) -> list[Answer]:
        return [Answer(*answer) for answer in self._send(questions)]

    def _send(self, line: object) -> Any:
        print(json.dumps(line), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())


@dataclass
class Rig:
    """Each server starts when a part first needs it, and stops with `closing`."""

    data: Path
    quick: bool
    alone: bool
    events: int
    settings: Json
    """Sections for every home's mnemolog.toml."""
    scratch: Path
    closing: contextlib.ExitStack

    @cached_property
    def locomo(self) -> Labelled:
        return locomo(self.data).cut(200) if self.quick else locomo(self.data)

    @cached_property
    def servers(self) -> Servers:
        both = Servers(
            KafkaServer(self.scratch / "kafka", free_port()),
            RedisServer(self.scratch / "redis", free_port()),
        )
        for server in both:
            self.closing.callback(server.stop)
            server.start()
        return both

    @cached_property
    def postgres(self) -> str:
        return self.closing.enter_context(running_postgres())

    def new_home(self, **sections: Json) -> Path:
        """A cluster home with default settings, and no worker yet."""
        home = Path(tempfile.mkdtemp(dir=self.scratch))
        kafka = {"bootstrap_servers": self.servers.kafka.address, "prefix": secrets.token_hex(4)}
        servers = {"kafka": kafka, "redis": {"url": self.servers.redis.url}}
        (home / "mnemolog.toml").write_text(tomlkit.dumps(self.settings | sections | servers))
        return home

    @contextlib.contextmanager
    def working_home(self) -> Iterator[Path]:
        with worker(home := self.new_home()):
            yield home

    @cached_property
    def embedders(self) -> dict[str, Json]:
        """The [embedder] sections that the peers are run with: the usual choice, and ours."""
        ours = self.settings.get("embedder") or {"model": STATIC}
        return {"MiniLM": {"model": EmbedderSettings().model}, "our embedder": ours}

    @contextlib.contextmanager
    def peer(self, name: str, embedder: str, events: Sequence[Json]) -> Iterator[Peer]:
        task = {"postgres": self.postgres, "embedder": self.embedders[embedder], "events": events}
        with subprocess.Popen(
            [self._peers_python, "-m", "bench.peers", name],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            cwd=_HERE.parent,
            env=os.environ | {"MEM0_DIR": tempfile.mkdtemp(dir=self.scratch)},
        ) as process:
            try:
                yield Peer(process, task)
            finally:
                process.kill()

    @cached_property
    def _peers_python(self) -> Path:
        folder, wanted = cache_folder() / "peers", _HERE / "requirements.txt"
        python, installed = folder / "bin" / "python", folder / wanted.name
        if not installed.exists() or installed.read_text() != wanted.read_text():
            venv.create(folder, clear=True, with_pip=True)
            subprocess.run([python, "-m", "pip", "install", "-qr", wanted], check=True)
            installed.write_text(wanted.read_text())
        return python


@contextlib.contextmanager
def worker(home: Path) -> Iterator[subprocess.Popen[Any]]:
    command = [sys.executable, "-m", "mnemolog", "worker", "--home", str(home), "--name", "bench"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            if not any(line.startswith("ready") for line in process.stdout or ()):
                raise SystemExit("the worker ended before it was ready")
            yield process
        finally:
            process.kill()
