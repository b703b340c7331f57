#!/usr/bin/env bash
# guest-root.sh KUBELET ROOT: installs the system of the sandbox's QEMU machines in the directory ROOT.
set -euo pipefail

kubelet=${1:?usage: guest-root.sh KUBELET ROOT}
root=${2:?usage: guest-root.sh KUBELET ROOT}
here=$(cd "$(dirname "$0")/.." && pwd)

# Pods with user namespaces, and so Sysbox, need containerd 2 and runc 1.2, which trixie lacks.
# forky's index expires in a week, which a mirror may lag by. Its signature is still checked.
packages=(
  linux-image-cloud-amd64 initramfs-tools systemd-sysv udev dbus kmod cloud-init python3-tomli-w
  containerd/forky runc/forky containernetworking-plugins iproute2 curl ca-certificates bzip2 zstd jq rsync fuse3
)
rm -rf "$root"
mkdir -p "$root"
# shellcheck disable=SC2016 # mmdebstrap gives each hook the root as $1.
mmdebstrap --mode=root --variant=apt --include="${packages[*]}" \
  --aptopt='APT::Default-Release "trixie"' --dpkgopt='path-exclude=/usr/share/man/*' --dpkgopt=force-confold \
  --essential-hook="sync-in '$here/providers/sim/guest/root' /" \
  --customize-hook='rm "$1"/etc/apt/apt.conf.d/99mmdebstrap; : >"$1"/etc/apt/sources.list' \
  trixie "$root" "${DEBIAN_MIRROR:=http://deb.debian.org/debian}" "deb [check-valid-until=no] $DEBIAN_MIRROR forky main"

install "$kubelet" "$root/usr/bin/kubelet"
for name in usr/bin/nodeadm etc/eks/bootstrap.sh; do install -D "$here/providers/sim/guest/eks_stand_in.py" "$root/$name"; done
mkdir -p "$root/var/lib/images" "$root/mnt/seed"
"$here/scripts/pod-image.sh" registry.k8s.io/pause:3.10 "$root/var/lib/images/pause.tar"
systemctl --root="$root" enable systemd-networkd nodeadm-config nodeadm-run
systemctl --root="$root" disable containerd
systemctl --root="$root" mask apt-daily.timer apt-daily-upgrade.timer getty.target systemd-firstboot.service
# These were copied from this machine.
: >"$root/etc/resolv.conf"
: >"$root/etc/machine-id"
echo localhost >"$root/etc/hostname"
echo '127.0.0.1 localhost' >"$root/etc/hosts"
