//! A controller with a log of its own, which stands for the Lease.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;

use crate::harness::{Running, Sandbox, command};
use crate::objects::Object;

pub const LEADING: &str = "leading: starting the controllers";
pub const STANDING_BY: &str = "standing by";

pub struct Replica {
    pub process: Running,
    log: PathBuf,
}

impl Replica {
    pub fn start(sandbox: &Sandbox, name: &str) -> Self {
        Self::of(sandbox, name, sandbox.controller_command())
    }

    pub fn of(sandbox: &Sandbox, name: &str, mut run: Command) -> Self {
        let log = sandbox.dir.path().join(format!("{name}.log"));
        let file = std::fs::File::create(&log).unwrap();
        run.args(["--provider=sim", "--sandbox-dir"]).arg(sandbox.dir.path());
        run.env_remove("DISABLE_LEADER_ELECTION").env("HOSTNAME", name).stdout(file.try_clone().unwrap()).stderr(file);
        Self { process: Running(run.spawn().unwrap()), log }
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap()
    }

    /// The complete lines of its log, each of which must be JSON.
    pub fn lines(&self) -> Vec<Value> {
        let log = self.log();
        let complete = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        complete.map(|line| serde_json::from_str(line).expect(line)).collect()
    }

    pub fn times_said(&self, text: &str) -> usize {
        self.lines().iter().filter(|line| line.text("/message").contains(text)).count()
    }

    pub async fn says(&self, sandbox: &Sandbox, text: &str) {
        sandbox.wait(&format!("the log says {text:?}"), async || self.times_said(text) > 0).await;
    }

    /// Sends a signal that does not end it.
    pub fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.process.0.id());
        assert!(command("sh").args(["-c", &kill]).status().unwrap().success());
    }

    /// `port` is `metrics` or `health`.
    pub fn address(&self, port: &str) -> String {
        self.lines().iter().find(|line| line["message"] == "listening").unwrap()[port].as_str().unwrap().to_owned()
    }

    /// The status and the body.
    pub fn get(&self, port: &str, path: &str) -> (u16, String) {
        let mut stream = TcpStream::connect(self.address(port)).unwrap();
        write!(stream, "GET {path} HTTP/1.1\r\nHost: tenon\r\nConnection: close\r\n\r\n").unwrap();
        let mut reply = String::new();
        stream.read_to_string(&mut reply).unwrap();
        (reply[9..12].parse().unwrap(), reply.split_once("\r\n\r\n").unwrap().1.to_owned())
    }

    /// The sum of the samples whose name and labels hold each of `parts`, the first being the name.
    pub fn metric(&self, parts: &[&str]) -> Option<f64> {
        let (_, scrape) = self.get("metrics", "/metrics");
        let samples = scrape.lines().filter(|line| line.split(['{', ' ']).next() == Some(parts[0]));
        let chosen = samples.filter(|line| parts.iter().all(|part| line.contains(part)));
        chosen.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).reduce(|sum, value| sum + value)
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- {}\n{}", self.log.display(), std::fs::read_to_string(&self.log).unwrap_or_default());
        }
    }
}
