//! Stands between the controller and the real API server, and holds back or breaks its watches.

use std::collections::HashSet;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;

use crate::harness::{Running, Sandbox, command};

pub struct Lag {
    /// Stops the pod watch, until it is cleared.
    pub holds_pods: Arc<AtomicBool>,
    /// The same for the Node watch.
    pub holds_nodes: Arc<AtomicBool>,
    /// Keeps requests for one node's pods from reaching the API server, until it is cleared.
    pub holds_pod_lists: Arc<AtomicBool>,
    expiry: Arc<Expiry>,
    _proxy: Running,
}

#[derive(Default)]
struct Expiry {
    now: Notify,
    /// The paths of the watches that were cut, until each is resumed.
    cut: Mutex<HashSet<String>>,
}

impl Expiry {
    /// Makes a watch that was cut resume from a version that the API server no longer has.
    fn spoil(&self, path: &str, request: &str) -> Option<String> {
        let (head, rest) = request.split_once("resourceVersion=")?;
        let rest = rest.trim_start_matches(|letter: char| letter.is_ascii_digit());
        self.cut.lock().unwrap().remove(path).then(|| format!("{head}resourceVersion=1{rest}"))
    }
}

async fn pass(gate: &AtomicBool) {
    while gate.load(Ordering::SeqCst) {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

impl Lag {
    /// Rewrites the controller's kubeconfig. `kubectl proxy` signs in with the old one, so requests pass here as plain text.
    pub async fn start(sandbox: &Sandbox) -> Self {
        let path = sandbox.dir.path().join("control-plane/tenon.kubeconfig");
        let namespace =
            kube::config::Kubeconfig::read_from(&path).unwrap().contexts[0].context.as_ref().unwrap().namespace.clone();
        let mut proxy = command("kubectl");
        proxy.args(["proxy", "--port=0", "--kubeconfig"]).arg(&path).env("HOME", sandbox.dir.path());
        let mut proxy = Running(proxy.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
        let mut greeting = String::new();
        std::io::BufRead::read_line(&mut std::io::BufReader::new(proxy.0.stdout.as_mut().unwrap()), &mut greeting)
            .unwrap();
        let upstream: std::net::SocketAddr = greeting.trim().rsplit(' ').next().unwrap().parse().unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "lag",
            "clusters": [{"name": "lag", "cluster": {"server": format!("http://{}", listener.local_addr().unwrap())}}],
            "contexts": [{"name": "lag", "context": {"cluster": "lag", "namespace": namespace}}],
        });
        std::fs::write(path, config.to_string()).unwrap();
        let lag = Self {
            holds_pods: Arc::default(),
            holds_nodes: Arc::default(),
            holds_pod_lists: Arc::default(),
            expiry: Arc::default(),
            _proxy: proxy,
        };
        let gates = (lag.holds_pods.clone(), lag.holds_nodes.clone(), lag.holds_pod_lists.clone(), lag.expiry.clone());
        tokio::spawn(async move {
            while let (Ok((client, _)), Ok(server)) = (listener.accept().await, TcpStream::connect(upstream).await) {
                let (pods, nodes, lists, expiry) = gates.clone();
                tokio::spawn(async move {
                    let watched = Mutex::new(None);
                    let expired = async {
                        loop {
                            expiry.now.notified().await;
                            if let Some(path) = watched.lock().unwrap().take() {
                                break expiry.cut.lock().unwrap().insert(path);
                            }
                        }
                    };
                    tokio::select! {
                        _ = relay(client, server, [&pods, &nodes, &lists], &expiry, &watched) => {}
                        _ = expired => {}
                    }
                });
            }
        });
        lag
    }

    /// Cuts every watch, with whatever was being held back, so that the controller has to list afresh.
    pub fn expire_watches(&self) {
        self.expiry.now.notify_waiters();
    }
}

/// `watched` gets the path of the connection's present request, if that is a watch.
async fn relay(
    mut client: TcpStream,
    mut server: TcpStream,
    [pods, nodes, lists]: [&AtomicBool; 3],
    expiry: &Expiry,
    watched: &Mutex<Option<String>>,
) -> std::io::Result<()> {
    let (mut request, mut reply, mut gate) = (vec![0; 1 << 16], vec![0; 1 << 16], None);
    loop {
        tokio::select! {
            read = client.read(&mut request) => {
                let Some(bytes) = Some(&request[..read?]).filter(|bytes| !bytes.is_empty()) else { return Ok(()) };
                let text = String::from_utf8_lossy(bytes);
                let path = text.split('?').next().filter(|_| text.starts_with("GET ") && text.contains("watch=true"));
                gate = match path {
                    Some("GET /api/v1/pods") => Some(pods),
                    Some("GET /api/v1/nodes") => Some(nodes),
                    _ => None,
                };
                *watched.lock().unwrap() = path.map(str::to_owned);
                if text.contains("fieldSelector=spec.nodeName") {
                    pass(lists).await;
                }
                let spoiled = path.and_then(|path| expiry.spoil(path, &text));
                server.write_all(spoiled.as_ref().map_or(bytes, String::as_bytes)).await?;
            }
            read = server.read(&mut reply) => {
                let Some(bytes) = Some(&reply[..read?]).filter(|bytes| !bytes.is_empty()) else { return Ok(()) };
                if let Some(gate) = gate {
                    pass(gate).await;
                }
                client.write_all(bytes).await?;
            }
        }
    }
}
