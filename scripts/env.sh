# Sourced by the other scripts: makes .venv and installs the project into it, with the extras in $1.
cd "$(dirname "$0")/.."
[ -x .venv/bin/python ] || "${PYTHON:-python3}" -m venv .venv
wanted="$1 $(cksum < pyproject.toml)"
if [ "$(cat .venv/installed 2>/dev/null)" != "$wanted" ]; then
    echo "Installing mnemolog[$1] into .venv" >&2
    .venv/bin/python -m pip install --quiet uv
    .venv/bin/uv pip install --quiet --compile-bytecode --python .venv --editable ".[$1]"
    echo "$wanted" > .venv/installed
fi
PATH="$PWD/.venv/bin:$PATH"
