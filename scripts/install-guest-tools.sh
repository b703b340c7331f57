#!/usr/bin/env bash
# Installs Debian's QEMU and what builds a guest's image, and puts Packer into TOOLS/bin.
set -euo pipefail

mkdir -p "${1:?usage: install-guest-tools.sh TOOLS}/bin"
tools=$(cd "$1" && pwd)
[[ $EUID == 0 ]] || { echo "Building a guest's image needs root" >&2; exit 1; }

packages=(qemu-system-x86 qemu-utils socat mmdebstrap debian-archive-keyring e2fsprogs busybox-static systemd bzip2 curl)
if ! dpkg --status "${packages[@]}" >/dev/null 2>&1; then
  apt-get update
  DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends "${packages[@]}"
fi

for wanted in kubelet:kubernetes-node=1.34.3 packer:packer=1.15.1; do
  program=${wanted%%:*}
  [[ ! -x $tools/bin/$program ]] || continue
  micromamba create --yes --quiet --prefix "$tools/$program" --override-channels --channel conda-forge "${wanted#*:}"
  ln -sf "$tools/$program/bin/$program" "$tools/bin/$program"
done
