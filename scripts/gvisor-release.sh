#!/usr/bin/env bash
# gvisor-release.sh ARCHIVE: an archive in the form of gVisor's gvisor.tar.bz2, from Debian's runsc and the shim's Go module.
set -euo pipefail

archive=${1:?usage: gvisor-release.sh ARCHIVE}
shim_version=v0.0.0-20250205023644-9414b50a5633
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

with_go=()
if ! command -v go >/dev/null; then
  micromamba create --yes --quiet --prefix "$stage/go" --override-channels --channel conda-forge go-nocgo=1.26
  with_go=(micromamba run --prefix "$stage/go")
fi
"${with_go[@]}" env GOBIN="$stage" CGO_ENABLED=0 go install -ldflags=-s "gvisor.dev/gvisor/shim@$shim_version"
mmdebstrap --variant=extract --include=runsc trixie "$stage/debian" "${DEBIAN_MIRROR:-http://deb.debian.org/debian}"
install -D "$stage/shim" "$stage/release/containerd-shim-runsc-v1"
install "$stage/debian/usr/bin/runsc" "$stage/release/runsc"
mkdir -p "$(dirname "$archive")"
tar --create --bzip2 --directory "$stage/release" --file "$archive" .
