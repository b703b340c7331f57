#!/usr/bin/env bash
# Makes a Python environment in DIR, and installs the packages that REQUIREMENTS lists.
set -euo pipefail

dir=${1:?usage: install-python-tools.sh DIR REQUIREMENTS}
requirements=${2:?usage: install-python-tools.sh DIR REQUIREMENTS}

rm -rf "$dir"
if python3 -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 10))' 2>/dev/null; then
  python3 -m venv "$dir"
elif conda=$(command -v micromamba || command -v mamba || command -v conda); then
  "$conda" create --yes --quiet --prefix "$dir" --override-channels --channel conda-forge python=3.12 pip
else
  echo "This needs Python 3.10 or later with venv (Debian: python3-venv), or micromamba" >&2
  exit 1
fi
# Compiling every module ahead would take longer than the install, and few are ever imported.
"$dir/bin/python" -m pip install --quiet --no-compile --requirement "$requirements"
