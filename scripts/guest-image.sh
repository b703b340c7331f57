#!/usr/bin/env bash
# guest-image.sh DIR NAME [RUNTIME URL CHECKSUM]: makes the disk DIR/NAME.img from the system in DIR/root.
# Given a runtime, it first bakes that in, by the steps of deploy/runtimes/image.pkr.hcl.
set -euo pipefail

dir=${1:?usage: guest-image.sh DIR NAME [RUNTIME URL CHECKSUM]}
name=${2:?usage: guest-image.sh DIR NAME [RUNTIME URL CHECKSUM]}
scripts=$(dirname "$0")/../providers/ec2/host
root=$dir/root
if [[ $# -gt 2 ]]; then
  root=$(mktemp -d -p "$dir")
  trap 'rm -rf "$root"' EXIT
  cp -a "$dir/root/." "$root"
  bash "$scripts/download.sh" "$4" "$5" "$root/var/tmp/release"
  unshare --mount --pid --fork --root="$root" --mount-proc bash -c "$(cat "$scripts/$3.sh")" "$3.sh" /var/tmp/release
  rm "$root/var/tmp/release"
fi

cp "$root"/boot/vmlinuz-* "$dir/vmlinuz"
cp "$root"/boot/initrd.img-* "$dir/initrd.img"
rm -f "$dir/$name.part"
# With few inodes it has about the overhead of AL2023's XFS. Each machine grows it to the size of its volume.
mkfs.ext4 -q -i 65536 -m 0 -d "$root" "$dir/$name.part" 4G
mv "$dir/$name.part" "$dir/$name.img"
