//! How the sandbox itself starts.

use std::os::unix::fs::PermissionsExt;

use crate::harness::Sandbox;

/// Its first run is told to listen twice on one port, which fails as it does when another program has the port.
const CLASHING_ETCD: &str = r#"#!/bin/sh
mkdir "$0.has-run" || exec etcd "$@"
exec etcd "$@" "--listen-peer-urls=${1#--listen-client-urls=}"
"#;

#[tokio::test(flavor = "multi_thread")]
async fn a_port_that_is_taken_at_the_last_moment_is_replaced() {
    let programs = tempfile::tempdir().unwrap();
    let etcd = programs.path().join("etcd");
    std::fs::write(&etcd, CLASHING_ETCD).unwrap();
    std::fs::set_permissions(&etcd, std::fs::Permissions::from_mode(0o755)).unwrap();
    let sandbox = Sandbox::without_controller(&["--bin-dir", programs.path().to_str().unwrap()]).await;
    assert!(std::fs::read_to_string(sandbox.dir.path().join("etcd.log")).unwrap().contains("address already in use"));
    assert!(sandbox.list("Node").await.is_empty());
}
