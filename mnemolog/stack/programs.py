"""Finds Java, Kafka's jars and redis-server, or fetches them into a cache outside the home."""

import asyncio
import hashlib
import os
import re
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files
from pathlib import Path

import platformdirs
from filelock import FileLock
from rich.console import Console
from rich.progress import track

from mnemolog.streams.errors import Unavailable

_OLDEST_JAVA = 17
_progress = Console(stderr=True, markup=False, highlight=False)


def cache_folder() -> Path:
    folder = Path(os.environ.get("MNEMOLOG_CACHE") or platformdirs.user_cache_path("mnemolog"))
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def java() -> Path:
    configured = os.environ.get("JAVA_HOME")
    for found in (
        configured and shutil.which("java", path=f"{configured}/bin"),
        shutil.which("java"),
    ):
        if found and _java_version(found) >= _OLDEST_JAVA:
            return Path(found)
    return from_conda_forge("openjdk", ">=21,<26") / "lib/jvm/bin/java"


def redis_server() -> Path:
    found = shutil.which("redis-server")
    return Path(found) if found else from_conda_forge("redis-server", ">=7") / "bin/redis-server"


def kafka_jars() -> list[Path]:
    """The broker's class path. Every jar is checked against its pinned hash, each time."""
    lines = files(__package__).joinpath("jars.txt").read_text().splitlines()
    pinned = dict(line.split() for line in lines if not line.startswith("#"))
    folder = cache_folder() / "jars"
    folder.mkdir(exist_ok=True)
    paths = {name: folder / f"{name.replace(':', '-')}.jar" for name in pinned}
    with FileLock(folder / ".lock"), ThreadPoolExecutor(4) as pool:
        if missing := [name for name in pinned if _sha256(paths[name]) != pinned[name]]:
            _progress.print(f"Fetching {len(missing)} jars of Apache Kafka into {folder}")
            fetched = pool.map(lambda name: _fetch_jar(name, pinned[name], paths[name]), missing)
            list(track(fetched, "Kafka", len(missing), console=_progress, transient=True))
    return list(paths.values())


def _fetch_jar(coordinates: str, sha256: str, path: Path) -> None:
    from jgo.maven import MavenContext

    group, name, version = coordinates.split(":")
    mirror = os.environ.get("MNEMOLOG_MAVEN_MIRROR")
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        maven = MavenContext(
            repo_cache=Path(scratch),
            remote_repos={"mirror": mirror.rstrip("/")} if mirror else None,
            timeout=120,
        )
        try:
            fetched = maven.project(group, name).at_version(version).artifact().resolve()
        except (OSError, RuntimeError, ValueError) as error:
            raise Unavailable(
                f"{coordinates} cannot be fetched from Maven ({type(error).__name__}); "
                "MNEMOLOG_MAVEN_MIRROR can name a mirror"
            ) from error
        if _sha256(fetched) != sha256:
            raise Unavailable(f"{coordinates} does not have its pinned hash, and was thrown away")
        shutil.copyfile(fetched, path)


def _sha256(path: Path) -> str | None:
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.exists() else None


def _java_version(program: str) -> int:
    try:
        said = subprocess.run([program, "-version"], capture_output=True, text=True, timeout=60)
    except (OSError, subprocess.TimeoutExpired):
        return 0
    match = re.search(r'version "(\d+)', said.stderr)
    return int(match[1]) if match else 0


def from_conda_forge(package: str, versions: str) -> Path:
    prefix = cache_folder() / package
    complete = prefix / ".complete"
    with FileLock(prefix.with_suffix(".lock")):
        if not complete.exists():
            _progress.print(f"Fetching {package} from conda-forge into {prefix}")
            shutil.rmtree(prefix, ignore_errors=True)
            asyncio.run(_install(f"{package} {versions}", prefix))
            complete.touch()
    return prefix


async def _install(spec: str, prefix: Path) -> None:
    import rattler

    channel = os.environ.get("MNEMOLOG_CONDA_MIRROR") or "conda-forge"
    try:
        machine = rattler.VirtualPackage.detect()
        records = await rattler.solve([channel], [spec], virtual_packages=machine)
        await rattler.install(records, prefix, show_progress=_progress.is_terminal)
    except Exception as error:  # rattler's errors share no narrower class
        raise Unavailable(
            f"{spec} cannot be fetched from conda-forge ({type(error).__name__}); "
            "install it yourself, or name a mirror in MNEMOLOG_CONDA_MIRROR"
        ) from error
