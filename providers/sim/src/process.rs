//! Child processes that cannot outlive the sandbox.

use std::ffi::OsString;
use std::fs::File;
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, anyhow};
use tokio::process::{Child, ChildStdin, Command};

/// The part of the sandbox's directory that each start clears.
pub const STATE: &str = "control-plane";

/// Chosen at random below the ephemeral range, where no outgoing connection can take one before
/// its component has bound it.
pub fn free_ports<const N: usize>() -> Result<[u16; N]> {
    let listeners: Vec<TcpListener> = (0..1000)
        .filter_map(|_| TcpListener::bind((Ipv4Addr::LOCALHOST, fastrand::u16(10_000..32_000))).ok())
        .take(N)
        .collect();
    let ports: Vec<u16> = listeners.iter().filter_map(|listener| Some(listener.local_addr().ok()?.port())).collect();
    ports.try_into().ok().context("no free port on loopback")
}

/// Runs its arguments, and kills them when its standard input closes. The kernel closes that pipe
/// however the sandbox ends, SIGKILL included.
const TETHER: &str = r#"
exec 3<&0
"$@" 3<&- &
child=$!
{ read -r _ <&3; kill -KILL "$child"; } &
watcher=$!
wait "$child"
status=$?
kill "$watcher" 2>/dev/null
wait
exit "$status"
"#;

pub struct Process {
    pub name: String,
    log: PathBuf,
    shell: Child,
    tether: Option<ChildStdin>,
}

impl Process {
    /// Output is appended to `NAME.log` in `dir`.
    pub fn spawn(dir: &Path, name: &str, program: &Path, arguments: &[OsString]) -> Result<Self> {
        let log = dir.join(format!("{name}.log"));
        let file = File::options()
            .create(true)
            .append(true)
            .open(&log)
            .with_context(|| format!("opening {}", log.display()))?;
        let mut shell = Command::new("sh")
            .args(["-c", TETHER, name])
            .arg(program)
            .args(arguments)
            .stdin(Stdio::piped())
            .stdout(file.try_clone()?)
            .stderr(file)
            // Ctrl-C then reaches the sandbox alone, which stops its children in order.
            .process_group(0)
            .spawn()
            .with_context(|| format!("starting {name}"))?;
        Ok(Self { name: name.to_owned(), log, tether: shell.stdin.take(), shell })
    }

    /// Waits for the process to end by itself, and describes that.
    pub async fn exited(&mut self) -> anyhow::Error {
        let status = self.shell.wait().await.map_or_else(|error| error.to_string(), |status| status.to_string());
        let log = std::fs::read_to_string(&self.log).unwrap_or_default();
        let last_line = log.lines().next_back().unwrap_or_default();
        anyhow!("{} ended ({status}); {} ends with: {last_line}", self.name, self.log.display())
    }

    pub async fn stop(mut self) {
        self.tether.take();
        if let Err(error) = self.shell.wait().await {
            tracing::warn!("could not wait for {}: {error}", self.name);
        }
    }
}

/// Looks in `bin_dir` first, then on PATH.
pub fn locate(name: &str, bin_dir: Option<&Path>) -> Result<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let dirs = bin_dir.map(Path::to_owned).into_iter().chain(std::env::split_paths(&path));
    dirs.map(|dir| dir.join(name)).find(|candidate| candidate.is_file()).with_context(|| {
        format!(
            "{name} is not on PATH or in --bin-dir; Tenon's `scripts/install-kubernetes.sh DIR` installs it in DIR/bin"
        )
    })
}
