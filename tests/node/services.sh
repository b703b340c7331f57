#!/usr/bin/env bash
# services.sh FLAG...: runs containerd and a kubelet with these flags, from the files in this directory.
set -euo pipefail

# Pods get a network namespace and an address, and no link to anything.
fake_network() {
  mkdir -p /run/cni/bin /run/cni/conf
  echo '{"cniVersion": "0.3.1", "name": "none", "plugins": [{"type": "none"}]}' >/run/cni/conf/none.conflist
  printf '#!/bin/sh\ncat >/dev/null\necho %q\n' \
    '{"cniVersion":"0.3.1","interfaces":[{"name":"eth0"}],"ips":[{"version":"4","interface":0,"address":"192.0.2.2/24"}]}' \
    >/run/cni/bin/none
  printf '#!/bin/sh\ncat >/dev/null\necho %q\n' '{"cniVersion":"0.3.1"}' >/run/cni/bin/loopback
  chmod +x /run/cni/bin/*
}

[[ -e image.tar ]] || "$(dirname "$0")/../../scripts/pod-image.sh" localhost/pause:1 image.tar
fake_network
[[ ! -e forwards ]] || cp "$(dirname "$0")/pod-network.sh" /run/cni/bin/none
containerd --config containerd.toml --root "$PWD/containerd" &
ctr --connect-timeout 60s --namespace k8s.io images import --snapshotter native image.tar
for archive in images/*; do
  [[ ! -e $archive ]] || ctr --namespace k8s.io images import --snapshotter native \
    --base-name localhost/imported --index-name "localhost/${archive##*/}" "$archive"
done
kubelet --config kubelet.json --root-dir "$PWD/kubelet" "$@" &
wait -n
