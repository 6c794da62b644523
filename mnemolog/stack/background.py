"""`mnemolog up` as a child process, for the length of a block."""

import contextlib
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from mnemolog.streams.errors import Unavailable


@contextlib.contextmanager
def up_in_background(home: Path) -> Iterator[None]:
    command = [sys.executable, "-m", "mnemolog", "up", "--home", str(home)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as up:
        try:
            if not any(line.startswith("ready") for line in up.stdout or ()):
                raise Unavailable("`mnemolog up` did not start")
            yield
        finally:
            up.terminate()
