#!/bin/bash
# download.sh URL CHECKSUM FILE: leaves FILE only if it has this SHA-256 or SHA-512.
set -euo pipefail

curl --fail --location --silent --show-error --retry 5 --retry-connrefused --max-time 600 --output "$3.part" --url "$1"
if ! echo "$2  $3.part" | "sha$((${#2} * 4))sum" --check --quiet; then
  rm -f "$3.part"
  # The rest of a URL may hold a secret, and this line goes on the Node.
  echo "$(basename "${1%%\?*}") does not match its checksum" >&2
  exit 1
fi
mv "$3.part" "$3"
