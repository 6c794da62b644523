"""Looks for a marker in every byte that a site keeps. It shares no code with the product's check."""

import contextlib
import os
import subprocess
from pathlib import Path

import redis
from lance.file import LanceFileReader


def places_holding(site, marker: str) -> list[str]:
    """Files under the home and in its broker's folder, and Redis keys. Lance files are decoded.

    Letter case is ignored, so that a search index's tokens count too.
    """
    needle = marker.lower().encode()
    places = files_holding(site.folder, marker)
    if site.servers:
        for partition in (site.servers.kafka.folder / "data").glob(f"{site.prefix}.*"):
            places += files_holding(partition, marker)
        with redis.Redis.from_url(site.servers.redis.url) as client:
            for key in client.scan_iter(f"{site.prefix}:*"):
                values = (
                    client.lrange(key, 0, -1) if client.type(key) == b"list" else [client.dump(key)]
                )
                if needle in b"".join(filter(None, [key, *values])).lower():
                    places.append(f"redis {key.decode()}")
    return places


def files_holding(folder, marker: str) -> list[str]:
    paths = (Path(root, name) for root, _, names in os.walk(folder) for name in names)
    return [str(path) for path in paths if _holds(path, marker.lower().encode())]


def _holds(path, needle):
    with contextlib.suppress(FileNotFoundError):
        if path.name.endswith(("-shm", ".lock")):
            return False  # closing these would drop this process's locks on them
        if needle in str(path).lower().encode() or needle in _bytes_of(path).lower():
            return True
    if path.suffix == ".lance":
        try:
            table = LanceFileReader(str(path)).read_all().to_table()
        except Exception:
            if path.exists():
                raise
            return False
        texts = (column.to_pylist() for column in table.columns if "float" not in str(column.type))
        return needle in repr(list(texts)).lower().encode()
    return False


def _bytes_of(path):
    if path.suffix != ".sqlite":
        return path.read_bytes()
    # Closing any descriptor of the file would drop the locks of this process's SQLite connections.
    return subprocess.run(["cat", path], capture_output=True, check=True).stdout
