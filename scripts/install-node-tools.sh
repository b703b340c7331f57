#!/usr/bin/env bash
# Puts a kubelet into TOOLS/bin, from PATH or conda-forge, and installs Debian's containerd, runtimes and network tools.
set -euo pipefail

mkdir -p "${1:?usage: install-node-tools.sh TOOLS}/bin"
tools=$(cd "$1" && pwd)
[[ $EUID == 0 ]] || { echo "A real kubelet needs root" >&2; exit 1; }

packages=(containerd runc crun busybox-static iproute2 socat)
if ! dpkg --status "${packages[@]}" >/dev/null 2>&1; then
  apt-get update
  DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends "${packages[@]}"
fi

[[ -x $tools/bin/kubelet ]] && exit
if ! found=$(command -v kubelet); then
  conda=$(command -v micromamba || command -v mamba || command -v conda) ||
    { echo "Install a kubelet, or micromamba so that this script can" >&2; exit 1; }
  "$conda" create --yes --quiet --prefix "$tools/node" --override-channels --channel conda-forge kubernetes-node=1.34.3
  found=$tools/node/bin/kubelet
fi
ln -sf "$found" "$tools/bin/kubelet"
