//! Runs the commands of the manual's pages, as they stand there.

use super::{ROOT, as_admin};
use crate::harness::{Sandbox, succeeded};

/// A page's blocks that are marked `bash` are run in order, in one shell. Those marked `sh` need a cloud or a build.
async fn follow(pages: &[&str]) {
    let sandbox = Sandbox::up(&[]).await;
    let dir = sandbox.dir.path();
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_tenon"), dir.join("tenon")).unwrap();
    std::os::unix::fs::symlink(format!("{ROOT}/deploy"), dir.join("deploy")).unwrap();
    for page in pages {
        let text = std::fs::read_to_string(format!("{ROOT}/docs/{page}.md")).unwrap();
        let script: String = text.split("```bash\n").skip(1).map(|block| block.split_once("```").unwrap().0).collect();
        assert!(script.contains("tenon "), "{page} has no commands");
        let mut shell = as_admin(&sandbox, "timeout");
        shell.args(["600", "bash", "-euxo", "pipefail", "-c", &format!("PATH=$PWD:$PATH\n{script}")]).current_dir(dir);
        println!("--- {page}\n{}", succeeded(shell.output().unwrap()));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn getting_started_and_the_pages_that_only_ask() {
    follow(&["getting-started", "lower-the-bill", "explain"]).await;
}

mod slow {
    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    #[ignore = "slow: make test-slow"]
    async fn the_tasks_that_change_nodes() {
        follow(&["getting-started", "rolling", "incidents", "operations"]).await;
    }

    #[tokio::test(flavor = "multi_thread")]
    #[ignore = "slow: make test-slow"]
    async fn the_tasks_with_a_profile() {
        follow(&["getting-started", "profiles", "runtimes", "sysctls"]).await;
    }
}
