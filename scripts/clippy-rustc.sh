#!/usr/bin/env bash
# As RUSTC_WORKSPACE_WRAPPER, this lints each of Tenon's crates while it is compiled.
# `cargo clippy` would check every dependency a second time, and the AWS SDK takes minutes.
exec clippy-driver "$@" --deny warnings
