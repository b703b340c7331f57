//! A sandbox with real machines, and a mirror that they can download from.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Value, json};

use crate::fixtures::*;
use crate::harness::{Sandbox, command, succeeded, tools};
use crate::objects::Object;

/// In the guest's image, where it is BusyBox.
const IMAGE: &str = "registry.k8s.io/pause:3.10";

pub fn images() -> PathBuf {
    tools().join("guest")
}

pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn real(workload: Value) -> Value {
    workload.pod("containers.0.image", IMAGE).pod("terminationGracePeriodSeconds", 1)
}

/// Serves one file at one path.
pub struct Mirror {
    port: u16,
    checksum: String,
}

impl Mirror {
    pub fn of(file: &Path, path: &'static str) -> Self {
        let (listener, contents) = (TcpListener::bind("127.0.0.1:0").unwrap(), std::fs::read(file).unwrap());
        let port = listener.local_addr().unwrap().port();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let request: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
                let is_known = request.first().is_some_and(|line| line.split(' ').nth(1) == Some(path));
                let (status, body) = if is_known { (200, &*contents) } else { (404, &[][..]) };
                let head = format!("HTTP/1.0 {status} -\r\nContent-Length: {}\r\n\r\n", body.len());
                stream.write_all(&[head.as_bytes(), body].concat()).ok();
            }
        });
        Self { port, checksum: succeeded(command("sha256sum").arg(file).output().unwrap())[..64].to_owned() }
    }

    pub fn install(&self, version: &str) -> Value {
        json!({"version": version, "mirror": format!("http://10.100.0.4:{}", self.port), "checksums": {"amd64": self.checksum}})
    }
}

/// Prints the end of each guest's console if the test fails.
pub struct Guests(pub Sandbox);

impl Guests {
    pub async fn start(mirror: Option<&Mirror>) -> Self {
        let mut flags = vec!["--machines=qemu".to_owned(), format!("--guest-images={}", images().display())];
        flags.extend(mirror.map(|mirror| format!("--guest-port={}", mirror.port)));
        let mut sandbox = Sandbox::without_controller(&Vec::from_iter(flags.iter().map(String::as_str))).await;
        sandbox.patience = Duration::from_secs(900);
        Self(sandbox)
    }
}

impl Drop for Guests {
    fn drop(&mut self) {
        let files = self.0.dir.path().read_dir().unwrap().flatten();
        for log in files.filter(|file| std::thread::panicking() && file.file_name().to_string_lossy().starts_with("i-"))
        {
            let end = command("tail").args(["-n", "200"]).arg(log.path()).output().unwrap().stdout;
            eprintln!("--- {}\n{}", log.path().display(), String::from_utf8_lossy(&end));
        }
    }
}

impl Sandbox {
    /// An emulated machine takes minutes to come back, and its pods should wait for it.
    pub fn start_patient_controller(&mut self) {
        self.start_controller(&["--brief-hold=20m", "--daemon-timeout=10m"]);
    }

    /// Whether a script succeeds in the pod of `app`, and what it printed.
    pub async fn exec(&self, app: &str, script: &str) -> (bool, String) {
        let pod = self.running(app, 1).await.remove(0);
        let output = self.try_kubectl(&["exec", pod.name(), "--", "sh", "-c", script], "");
        (output.status.success(), String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).trim().to_owned())
    }
}
