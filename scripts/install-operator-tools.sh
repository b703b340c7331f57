#!/usr/bin/env bash
# Puts helm, prometheus and promtool into TOOLS/bin, from PATH if they are there. Otherwise helm comes from
# conda-forge, and the others, which conda-forge does not build, from Debian's or Ubuntu's package.
set -euo pipefail

mkdir -p "${1:?usage: install-operator-tools.sh TOOLS}/bin"
tools=$(cd "$1" && pwd)

link() {
  [[ $1 -ef $tools/bin/${1##*/} ]] || ln -sf "$1" "$tools/bin/"
}

if ! helm=$(command -v helm); then
  conda=$(command -v micromamba || command -v mamba || command -v conda) ||
    { echo "Install helm, or micromamba so that this script can" >&2; exit 1; }
  rm -rf "$tools/helm"
  "$conda" create --yes --quiet --prefix "$tools/helm" --override-channels --channel conda-forge kubernetes-helm=4.2.0
  helm=$tools/helm/bin/helm
fi
link "$helm"

if ! promtool=$(command -v promtool) || ! prometheus=$(command -v prometheus); then
  command -v apt-get >/dev/null || { echo "Install Prometheus, with its promtool" >&2; exit 1; }
  rm -rf "$tools/prometheus"
  mkdir -p "$tools/prometheus/lists/partial"
  cd "$tools/prometheus"
  # With lists of its own and the package only unpacked, this needs no root and starts no service.
  apt=(-qq -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD" -o "APT::Sandbox::User=$(id -un)")
  apt-get "${apt[@]}" update
  apt-get "${apt[@]}" download prometheus
  # Newer releases split promtool off into a package of its own.
  apt-get "${apt[@]}" download promtool 2>/dev/null || true
  for package in ./*.deb; do dpkg-deb --fsys-tarfile "$package" | tar -x ./usr/bin; done
  rm -rf ./*.deb ./*.bin lists
  promtool=$PWD/usr/bin/promtool
  prometheus=$PWD/usr/bin/prometheus
fi
link "$promtool"
link "$prometheus"
