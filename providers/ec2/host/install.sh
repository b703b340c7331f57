#!/bin/bash
# install.sh URL CHECKSUM SCRIPT: runs SCRIPT on the checked download, and tells the Node if either fails.
set -uo pipefail

here=$(dirname "$0")
work=$(mktemp -d -p /var/tmp) && cd "$work" || exit
printf %s "$3" >steps
{ bash "$here/download.sh" "$1" "$2" download && bash -e steps "$work/download"; } >log 2>&1
status=$?
cat log
rm -f download*
((status)) || exec rm -rf "$work"
[[ -s log ]] || echo "the script exited with $status" >log
systemd-run --no-block --setenv=PATH="$PATH:/snap/bin" python3 "$here/report_failure.py" /var/lib/kubelet/kubeconfig "$work/log"
exit "$status"
