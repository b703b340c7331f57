#!/usr/bin/env bash
# Packs a binary into an OCI image archive, with no daemon, no base image and no root. The C library and
# Mozilla's certificates come from this machine, which must be Debian or Ubuntu. Equal inputs give equal bytes.
set -euo pipefail
export LC_ALL=C
umask 022

binary=${1:?usage: image.sh PATH/TO/tenon ARCHIVE}
archive=${2:?usage: image.sh PATH/TO/tenon ARCHIVE}
version=$("$binary" --version | cut -d' ' -f2)
# Not the system's bundle, which may also trust this machine's own proxy.
certificates=/usr/share/ca-certificates/mozilla
[[ -d $certificates ]] || { echo "$certificates is missing: install Debian's or Ubuntu's ca-certificates" >&2; exit 1; }
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
root=$stage/root
layout=$stage/layout

pack() {
  tar --create --directory "$1" --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner "${@:2}"
}

# Stores standard input as a blob, and prints the fields that describe it.
blob() {
  local digest
  cat >"$stage/blob"
  digest=$(sha256sum <"$stage/blob" | cut -d' ' -f1)
  printf '"mediaType": "application/vnd.oci.image.%s", "digest": "sha256:%s", "size": %d' \
    "$1" "$digest" "$(stat --format=%s "$stage/blob")"
  mv "$stage/blob" "$layout/blobs/sha256/$digest"
}

install -D "$binary" "$root/usr/local/bin/tenon"
ldd "$binary" | grep --only-matching '/[^ ]*' | while read -r library; do install -D "$library" "$root$library"; done
install -D --mode=644 "$(dirname "$0")/../LICENSE" "$root/usr/share/doc/tenon/copyright"
for package in libc6 libgcc-s1 ca-certificates; do
  install -D --mode=644 "/usr/share/doc/$package/copyright" "$root/usr/share/doc/$package/copyright"
done
mkdir -p "$root/etc/ssl/certs" "$layout/blobs/sha256" "$(dirname "$archive")"
awk 1 "$certificates"/*.crt >"$root/etc/ssl/certs/ca-certificates.crt"
echo 'nonroot:x:65532:65532::/:/sbin/nologin' >"$root/etc/passwd"
echo 'nonroot:x:65532:' >"$root/etc/group"
echo 'hosts: files dns' >"$root/etc/nsswitch.conf"

pack "$root" . >"$stage/layer.tar"
layer=$(gzip --no-name <"$stage/layer.tar" | blob layer.v1.tar+gzip)
config=$(blob config.v1+json <<JSON
{"architecture": "$(dpkg --print-architecture)", "os": "linux",
 "config": {"User": "65532:65532", "Entrypoint": ["/usr/local/bin/tenon"], "Cmd": ["run"], "Env": ["PATH=/usr/local/bin"],
  "Labels": {"org.opencontainers.image.version": "$version", "org.opencontainers.image.licenses": "Apache-2.0"}},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256sum <"$stage/layer.tar" | cut -d' ' -f1)"]}}
JSON
)
manifest=$(blob manifest.v1+json <<JSON
{"schemaVersion": 2, "mediaType": "application/vnd.oci.image.manifest.v1+json", "config": {$config}, "layers": [{$layer}]}
JSON
)
cat >"$layout/index.json" <<JSON
{"schemaVersion": 2, "manifests": [{$manifest, "annotations": {"org.opencontainers.image.ref.name": "$version"}}]}
JSON
echo '{"imageLayoutVersion": "1.0.0"}' >"$layout/oci-layout"
pack "$layout" blobs index.json oci-layout >"$archive"
echo "$archive"
