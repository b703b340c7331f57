#!/usr/bin/env bash
# A CNI plugin for a machine in a network namespace of its own. A pod gets a link to its node, for probes.
# Each socket in /run/forwards, named ADDRESS:PORT, answers at that address on the pod's own loopback.
set -euo pipefail

cat >/dev/null
[[ $CNI_COMMAND = ADD ]] || { echo '{"cniVersion": "0.3.1", "supportedVersions": ["0.3.1"]}'; exit; }
number=2
until mkdir "/run/pod-$number" 2>/dev/null; do number=$((number + 1)); done
address=192.0.2.$number
inside() { nsenter --net="$CNI_NETNS" "$@"; }

{
  ip link add name "pod$number" up type veth peer name eth0 netns "$CNI_NETNS"
  ip route add "$address" dev "pod$number" src 192.0.2.1
  inside ip link set lo up
  inside ip link set eth0 up
  inside ip address add "$address/24" dev eth0
  for socket in /run/forwards/*; do
    IFS=: read -r host port <<<"${socket##*/}"
    inside ip address replace "$host/32" dev lo
    # A function in the background would keep this plugin's output open, and containerd waiting.
    nsenter --net="$CNI_NETNS" socat "TCP-LISTEN:$port,bind=$host,fork" "UNIX-CONNECT:${socket//:/\\:}" &
  done
} </dev/null >>/run/pod-network.log 2>&1
printf '{"cniVersion": "0.3.1", "interfaces": [{"name": "eth0"}], "ips": [{"version": "4", "interface": 0, "address": "%s/24"}]}\n' "$address"
