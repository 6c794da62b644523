"""Runs a home's worker, and kills it right after one step of an erasure: HOME STEP KIND."""

import os
import signal
import sys
import time
from contextlib import nullcontext
from unittest import mock

from mnemolog import Memory
from mnemolog.cli import main
from mnemolog.retention.eraser import Pass

home, step, kind = sys.argv[1:]
original = getattr(Pass, step)


async def then_die(*arguments):
    await original(*arguments)
    os.kill(os.getpid(), signal.SIGKILL)


setattr(Pass, step, then_die)
if kind == "cluster":
    sys.argv[1:] = ["worker", "--home", home, "--name", "test"]
    main()
else:
    # The test keeps the home's lock, so that its own clients do none of the work.
    with (
        mock.patch("mnemolog.workers.embedded.FileLock", lambda *_, **__: nullcontext()),
        Memory(home),
    ):
        time.sleep(200)
