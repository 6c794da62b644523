import subprocess
import sys

import pytest

_HEAVY = {"aiokafka", "faust", "lance", "lancedb", "numpy", "onnxruntime", "pyarrow", "redis"}


@pytest.mark.parametrize("arguments", [["-c", "import mnemolog"], ["-m", "mnemolog", "--help"]])
def test_importing_and_asking_for_help_load_no_heavy_library(arguments):
    command = [sys.executable, "-X", "importtime", *arguments]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in report.splitlines()}
    assert "mnemolog" in loaded
    assert not loaded & _HEAVY
