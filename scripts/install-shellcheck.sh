#!/usr/bin/env bash
# Puts shellcheck into TOOLS/bin, from PATH or from conda-forge.
set -euo pipefail

mkdir -p "${1:?usage: install-shellcheck.sh TOOLS}/bin"
tools=$(cd "$1" && pwd)
if ! found=$(command -v shellcheck); then
  conda=$(command -v micromamba || command -v mamba || command -v conda) ||
    { echo "Install shellcheck, or micromamba so that this script can" >&2; exit 1; }
  "$conda" create --yes --quiet --prefix "$tools/shellcheck" --override-channels --channel conda-forge shellcheck=0.11.0
  found=$tools/shellcheck/bin/shellcheck
fi
ln -sf "$found" "$tools/bin/shellcheck"
