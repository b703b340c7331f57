#!/usr/bin/env bash
# Puts a linter into TOOLS/bin, from PATH or from conda-forge.
set -euo pipefail

usage="usage: install-linter.sh TOOLS NAME VERSION"
name=${2:?$usage}
mkdir -p "$1/bin"
tools=$(cd "$1" && pwd)
if ! found=$(command -v "$name"); then
  conda=$(command -v micromamba || command -v mamba || command -v conda) ||
    { echo "Install $name, or micromamba so that this script can" >&2; exit 1; }
  "$conda" create --yes --quiet --prefix "$tools/$name" --override-channels --channel conda-forge "$name=${3:?$usage}"
  found=$tools/$name/bin/$name
fi
ln -sf "$found" "$tools/bin/$name"
