import os
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_a_wheel_would_hold_every_package_and_data_file():
    setuptools = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    files = [
        Path(folder, name).relative_to(ROOT)
        for folder, _, names in os.walk(ROOT / "mnemolog", followlinks=True)
        for name in names
        if not folder.endswith("__pycache__")
    ]
    assert {".".join(file.parent.parts) for file in files} == set(setuptools["packages"])
    patterns = ["*.py", *setuptools["package-data"]["*"]]
    assert [file for file in files if not any(map(file.match, patterns))] == []
