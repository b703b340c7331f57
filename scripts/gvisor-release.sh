#!/usr/bin/env bash
# gvisor-release.sh ARCHIVE: an archive in the form of gVisor's gvisor.tar.bz2, from its Go module.
# Debian's runsc has no shim, and on kernel 6.12 takes every network namespace for the host's.
set -euo pipefail

archive=${1:?usage: gvisor-release.sh ARCHIVE}
version=v0.0.0-20250205023644-9414b50a5633
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

# gVisor reads the Go runtime's private fields, so it needs the Go of its time.
micromamba create --yes --quiet --prefix "$stage/go" --override-channels --channel conda-forge go-nocgo=1.23
micromamba run --prefix "$stage/go" env -u GOROOT GOBIN="$stage/release" CGO_ENABLED=0 \
  go install -ldflags=-s "gvisor.dev/gvisor/runsc@$version" "gvisor.dev/gvisor/shim@$version"
mv "$stage/release/shim" "$stage/release/containerd-shim-runsc-v1"
mkdir -p "$(dirname "$archive")"
tar --create --bzip2 --directory "$stage/release" --file "$archive" .
