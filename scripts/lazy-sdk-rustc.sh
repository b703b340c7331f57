#!/usr/bin/env bash
# As RUSTC_WRAPPER, this leaves out the machine code of the AWS calls that Tenon never makes, which
# saves minutes of a cold build. The flag is unstable, so only .ci/run uses it, and no release does.
if [[ ${CARGO_CRATE_NAME:-} == aws_sdk_* ]]; then
  RUSTC_BOOTSTRAP=1 exec "$@" -Zhint-mostly-unused
fi
exec "$@"
