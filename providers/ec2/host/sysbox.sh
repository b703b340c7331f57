#!/bin/bash
# Installs Sysbox on Ubuntu from its package, $1, which also sets the sysctls and modules.
set -euo pipefail

export DEBIAN_FRONTEND=noninteractive
cp "$1" "$1.deb"
apt-get -o DPkg::Lock::Timeout=120 update
apt-get -o DPkg::Lock::Timeout=120 install --yes jq rsync "$1.deb"
rm "$1.deb"
# No container starts without it, and kube-proxy may not be there to load it.
echo nf_conntrack >/etc/modules-load.d/tenon-sysbox.conf
modprobe nf_conntrack
mkdir -p /etc/systemd/system/containerd.service.d
printf '[Unit]\nWants=sysbox.service\nAfter=sysbox.service\n' >/etc/systemd/system/containerd.service.d/sysbox.conf
systemctl daemon-reload
systemctl enable --now sysbox
