#!/usr/bin/env bash
# pod-image.sh NAME ARCHIVE: an image of this machine's static BusyBox that also acts as pause, so that nothing is pulled.
set -euo pipefail

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
install -D /bin/busybox "$stage/root/bin/busybox"
mkdir -p "$stage"/root/{etc,proc,sys,tmp}
for program in $(/bin/busybox --list | grep -vx busybox); do ln -s busybox "$stage/root/bin/$program"; done
printf '#!/bin/sh\n[ $# = 1 ] || exec sleep 1000000\n' >"$stage/root/pause"
chmod -R a+rX,a+x "$stage/root"
chmod 1777 "$stage/root/tmp"
tar -cf "$stage/layer.tar" -C "$stage/root" .
printf '{"architecture": "%s", "os": "linux", "config": {"Entrypoint": ["/pause"], "Env": ["PATH=/bin"]},
  "rootfs": {"type": "layers", "diff_ids": ["sha256:%s"]}}' \
  "$(dpkg --print-architecture)" "$(sha256sum <"$stage/layer.tar" | cut -d' ' -f1)" >"$stage/config.json"
printf '[{"Config": "config.json", "RepoTags": ["%s"], "Layers": ["layer.tar"]}]' "$1" >"$stage/manifest.json"
tar -cf "$2" -C "$stage" manifest.json config.json layer.tar
