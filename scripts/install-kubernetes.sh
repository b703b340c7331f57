#!/usr/bin/env bash
# Puts etcd, the Kubernetes servers and kubectl into TOOLS/bin, from the first source that has them:
# TENON_BIN_DIR or PATH, conda-forge, or the projects' own releases. Given a VERSION, it passes over the first.
set -euo pipefail

tools=${1:?usage: install-kubernetes.sh TOOLS [VERSION]}
kubernetes_version=${2:-1.34.3}
etcd_conda_version=3.4.16
etcd_release_version=3.6.5
kubernetes_url=${KUBERNETES_RELEASES:-https://dl.k8s.io/release}/v$kubernetes_version/bin/linux
etcd_url=${ETCD_RELEASES:-https://github.com/etcd-io/etcd/releases/download}/v$etcd_release_version
programs=(etcd kube-apiserver kube-controller-manager kube-scheduler kubectl)

link_from() {
  local program found
  for program in "${programs[@]}"; do
    found=$(PATH=$1 command -v "$program") || return 1
    [[ $found -ef $tools/bin/$program ]] || ln -sf "$found" "$tools/bin/$program"
  done
}

# download URL FILE SHA256
download() {
  echo "Downloading $1"
  curl --fail --location --silent --show-error --retry 3 --output "$2" "$1"
  echo "$3  $2" | sha256sum --check --quiet || { echo "$1 does not match its checksum" >&2; exit 1; }
}

install_releases() {
  local arch program archive checksum
  case "$(uname -sm)" in
    "Linux x86_64") arch=amd64 ;;
    "Linux aarch64") arch=arm64 ;;
    *) echo "Kubernetes publishes no servers for $(uname -sm): put ${programs[*]} on PATH" >&2; exit 1 ;;
  esac
  mkdir -p "$tools/releases"
  cd "$tools/releases"
  for program in "${programs[@]:1}"; do
    checksum=$(curl -fsSL "$kubernetes_url/$arch/$program.sha256")
    download "$kubernetes_url/$arch/$program" "$program" "$checksum"
    chmod +x "$program"
  done
  archive=etcd-v$etcd_release_version-linux-$arch
  checksum=$(curl -fsSL "$etcd_url/SHA256SUMS" | awk -v name="$archive.tar.gz" '$2 == name { print $1 }')
  download "$etcd_url/$archive.tar.gz" etcd.tar.gz "$checksum"
  tar -xzf etcd.tar.gz --strip-components=1 "$archive/etcd"
}

mkdir -p "$tools/bin"
tools=$(cd "$tools" && pwd)
if [[ $# = 1 ]]; then
  link_from "${TENON_BIN_DIR:+$TENON_BIN_DIR:}$PATH" && exit
elif link_from "$tools/bin" && [[ $("$tools/bin/kube-apiserver" --version) = *v$kubernetes_version* ]]; then
  exit
fi

if conda=$(command -v micromamba || command -v mamba || command -v conda); then
  echo "Installing etcd and Kubernetes $kubernetes_version from conda-forge"
  rm -rf "$tools/kubernetes"
  "$conda" create --yes --quiet --prefix "$tools/kubernetes" --override-channels --channel conda-forge \
    "kubernetes-server=$kubernetes_version" "kubernetes-client=$kubernetes_version" "etcd=$etcd_conda_version"
  link_from "$tools/kubernetes/bin"
else
  install_releases
  link_from "$tools/releases"
fi
