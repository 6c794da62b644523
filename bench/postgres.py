"""PostgreSQL with pgvector, on loopback, for the peers."""

import asyncio
import contextlib
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import rattler

from mnemolog.stack.servers import LOOPBACK, free_port


@contextlib.contextmanager
def running_postgres() -> Iterator[str]:
    """A scratch server, and its connection string. Commits are durable, as they are by default."""
    port = free_port()
    with tempfile.TemporaryDirectory(prefix="mnemolog-postgres-") as folder:
        binaries = asyncio.run(_install(Path(folder, "programs")))
        account = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
        if account:
            shutil.chown(folder, account)

        def run(program: str, *arguments: str) -> None:
            command = [binaries / program, "-D", f"{folder}/data", *arguments]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL, cwd=folder, user=account)

        run("initdb", "-U", "bench", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        options = f"-h {LOOPBACK} -p {port} -k '' -c shared_buffers=1GB -c max_connections=200"
        run("pg_ctl", "start", "-w", "-l", f"{folder}/log", "-o", options)
        try:
            yield f"postgresql://bench@{LOOPBACK}:{port}/postgres"
        finally:
            run("pg_ctl", "stop", "-w", "-m", "immediate")


async def _install(prefix: Path) -> Path:
    """From conda-forge. The packages are cached, so only the first run downloads them."""
    channel = os.environ.get("MNEMOLOG_CONDA_MIRROR") or "conda-forge"
    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve([channel], ["postgresql", "pgvector"], virtual_packages=machine)
    await rattler.install(records, prefix, show_progress=False)
    return prefix / "bin"
