"""Kafka and Redis as child processes on loopback, with all their files in one folder."""

import base64
import contextlib
import os
import socket
import subprocess
import time
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path

import psutil

from mnemolog.stack import programs
from mnemolog.streams.errors import Unavailable

LOOPBACK = "127.0.0.1"

_START_S = 120
_STOP_S = 20
_LOGGING = """\
rootLogger.level = WARN
rootLogger.appenderRef.out.ref = out
appender.out.type = Console
appender.out.name = out
appender.out.layout.type = PatternLayout
appender.out.layout.pattern = %d %p %m%n
"""


def free_port(preferred: int = 0) -> int:
    for port in (preferred, 0):
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind((LOOPBACK, port))
            return int(probe.getsockname()[1])
    raise Unavailable("no port is free on the loopback interface")


class Server:
    """A child process that is known by its id and start time, so a leftover can be told apart."""

    name: str

    def __init__(self, folder: Path, port: int) -> None:
        self.folder = folder
        self.port = port
        self.process: subprocess.Popen[bytes] | None = None
        self._output = folder / "output.log"
        self._pid_file = folder / "pid"

    def launch(self) -> None:
        """Fetch what is missing and start the process, without waiting for it to listen."""
        self.folder.mkdir(parents=True, exist_ok=True)
        command = self._command()
        with self._output.open("wb") as output:
            # In a session of its own it misses the terminal's Ctrl-C, and is stopped last, by us.
            self.process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd=self.folder,
                start_new_session=True,
            )
        started = psutil.Process(self.process.pid).create_time()
        self._pid_file.write_text(f"{self.process.pid} {started}")

    def await_port(self) -> None:
        deadline = time.monotonic() + _START_S
        while time.monotonic() < deadline:
            self.check()
            with contextlib.suppress(OSError), socket.create_connection((LOOPBACK, self.port), 1):
                return
            time.sleep(0.05)
        raise Unavailable(f"{self.name} did not start in {_START_S} s; see {self._output}")

    def start(self) -> None:
        self.launch()
        self.await_port()

    def check(self) -> None:
        if self.process is None or self.process.poll() is not None:
            raise Unavailable(f"{self.name} has stopped; see {self._output}")

    def stop(self) -> None:
        """Stop the process, whether this run started it or a killed one left it behind."""
        with contextlib.suppress(FileNotFoundError, ValueError, psutil.NoSuchProcess):
            pid, started = self._pid_file.read_text().split()
            process = psutil.Process(int(pid))
            if abs(process.create_time() - float(started)) < 2:
                process.terminate()
                if not _ends_within(process, _STOP_S):
                    process.kill()
                    _ends_within(process, _STOP_S)
        if self.process:
            self.process.wait()
        self._pid_file.unlink(missing_ok=True)

    def _command(self) -> Sequence[str | Path]:
        raise NotImplementedError


class RedisServer(Server):
    name = "Redis"

    def __init__(self, folder: Path, port: int, *extra: str) -> None:
        super().__init__(folder, port)
        self._extra = extra

    @property
    def url(self) -> str:
        return f"redis://{LOOPBACK}:{self.port}/0"

    def _command(self) -> Sequence[str | Path]:
        return [
            programs.redis_server(),
            *("--bind", LOOPBACK, "--port", str(self.port)),
            *("--save", "", "--appendonly", "no"),  # on disk, erased text would stay
            *("--maxmemory", "256mb", "--maxmemory-policy", "allkeys-lru"),
            *self._extra,
        ]


class KafkaServer(Server):
    """A broker that is its own controller. `overrides` and `cluster_id` make it one of several."""

    name = "Kafka"

    def __init__(
        self,
        folder: Path,
        port: int,
        overrides: Mapping[str, object] | None = None,
        cluster_id: str | None = None,
        format_options: Sequence[str] = (),
    ) -> None:
        super().__init__(folder, port)
        self._overrides = overrides or {}
        self._cluster_id = cluster_id or new_cluster_id()
        self._format_options = format_options

    @property
    def address(self) -> str:
        return f"{LOOPBACK}:{self.port}"

    def _command(self) -> Sequence[str | Path]:
        controller = f"{LOOPBACK}:{free_port()}"
        properties = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{controller}",
            "listeners": f"PLAINTEXT://{self.address},CONTROLLER://{controller}",
            "controller.listener.names": "CONTROLLER",
            "log.dirs": "data",  # relative, so that the home's path needs no escaping
            "auto.create.topics.enable": "false",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            # After a kill, the broker cannot register again until its old session has run out.
            "broker.session.timeout.ms": 4000,
            "broker.heartbeat.interval.ms": 500,
            "log.cleaner.dedupe.buffer.size": 32 * 2**20,
            "log.cleaner.backoff.ms": 200,
            "log.initial.task.delay.ms": 100,
            "log.retention.check.interval.ms": 500,
            "log.index.size.max.bytes": 2**20,
            **self._overrides,
        }
        lines = (f"{name}={value}\n" for name, value in properties.items())
        (self.folder / "server.properties").write_text("".join(lines))
        (self.folder / "log4j2.properties").write_text(_LOGGING)
        java: list[str | Path] = [
            programs.java(),
            *("-Xmx768m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"),
            "-Dlog4j2.configurationFile=log4j2.properties",
            *("-cp", os.pathsep.join(map(str, programs.kafka_jars()))),
        ]
        if not (self.folder / "data" / "meta.properties").exists():
            self._format(java)
        return [*java, "kafka.Kafka", "server.properties"]

    def _format(self, java: Sequence[str | Path]) -> None:
        tool = ["kafka.tools.StorageTool", "format", "--config", "server.properties"]
        done = subprocess.run(
            [*java, *tool, f"--cluster-id={self._cluster_id}", *self._format_options],
            capture_output=True,
            text=True,
            cwd=self.folder,
        )
        if done.returncode:
            raise Unavailable(
                f"Kafka's storage cannot be formatted: {(done.stderr or done.stdout)[-500:]}"
            )


def new_cluster_id() -> str:
    return base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")


def _ends_within(process: psutil.Process, seconds: float) -> bool:
    # An orphan that nobody reaps stays a zombie, and `wait` would never see it end.
    deadline = time.monotonic() + seconds
    while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True
