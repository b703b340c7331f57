#!/usr/bin/env bash
# isolated.sh COMMAND...: runs it in a network namespace that reaches only what the file `forwards` lists.
# Each line there is an ADDRESS:PORT inside, and the port on this machine's loopback that it leads to.
set -euo pipefail

if [[ ! -d /run/forwards ]]; then
  mkdir /run/forwards
  while read -r inside port; do
    socat "UNIX-LISTEN:/run/forwards/${inside//:/\\:},fork" "TCP:127.0.0.1:$port" &
  done <forwards
  exec unshare --net "$0" "$@"
fi

ip link set lo up
ip address add 192.0.2.1/32 dev lo
while read -r inside _; do
  [[ $inside != 127.* ]] || socat "TCP-LISTEN:${inside#*:},bind=${inside%:*},fork" "UNIX-CONNECT:/run/forwards/${inside//:/\\:}" &
done <forwards
exec "$@"
