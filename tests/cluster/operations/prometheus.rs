//! A real Prometheus scrapes the controller, and runs every query of the dashboard and the alerts.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use super::ROOT;
use super::metrics::dashboard_queries;
use super::replica::{LEADING, Replica};
use crate::fixtures::*;
use crate::harness::{Running, Sandbox, command};
use crate::objects::Object;

fn ask(address: &str, path: &str) -> Option<Value> {
    let (mut stream, mut reply) = (TcpStream::connect(address).ok()?, String::new());
    write!(stream, "GET /api/v1/{path} HTTP/1.0\r\n\r\n").ok()?;
    stream.read_to_string(&mut reply).ok()?;
    serde_json::from_str(reply.split_once("\r\n\r\n")?.1).ok()
}

#[tokio::test(flavor = "multi_thread")]
async fn every_panel_has_data_and_every_alert_is_evaluated() {
    let sandbox = Sandbox::without_controller(&["--catalog", CATALOG]).await;
    let (tenon, dir) = (Replica::start(&sandbox, "tenon"), sandbox.dir.path());
    tenon.says(&sandbox, LEADING).await;
    let config = json!({
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [format!("{ROOT}/deploy/chart/files/alerts.yaml")],
        "scrape_configs": [{"job_name": "tenon", "static_configs": [{"targets": [tenon.address("metrics")]}]}],
    });
    std::fs::write(dir.join("prometheus.yml"), config.to_string()).unwrap();
    let mut prometheus = command("prometheus");
    prometheus.args(["--config.file=prometheus.yml", "--storage.tsdb.path=series", "--web.listen-address=127.0.0.1:0"]);
    let log = std::fs::File::create(dir.join("prometheus.log")).unwrap();
    let _server =
        Running(prometheus.current_dir(dir).stderr(log).spawn().expect("prometheus is missing: run `make test`"));
    let listening = async || {
        let log = std::fs::read_to_string(dir.join("prometheus.log")).unwrap();
        Some(log.split_once(r#""Listening on" address="#)?.1.split_once('\n')?.0.to_owned())
    };
    let address = sandbox.until("Prometheus listens", listening).await;

    let stalled = pool_of(&[S])
        .set("metadata.name", "stalled")
        .pod("startupTaints", json!([{"key": "never", "effect": "NoSchedule"}]));
    let default = pool_of(&[S]).set("spec.limits.cpu", 10).set("spec.weight", 1);
    sandbox.apply(&[
        class(),
        default,
        stalled,
        daemon_set("agent", "100m"),
        pod("web", "1500m"),
        pod("brief", "1500m"),
    ]);
    sandbox.running("brief", 1).await;
    sandbox.running("web", 1).await;
    sandbox.kubectl("delete pod brief");
    sandbox.apply(&[
        pod("waiting", "1").requiring("karpenter.sh/nodepool", "In", &["stalled"]),
        pod("huge", "99"),
        daemon_set("giant", "50"),
    ]);
    for query in dashboard_queries() {
        let encoded: String = query.replace("$job", "tenon").bytes().map(|byte| format!("%{byte:02x}")).collect();
        let has_data = async || {
            ask(&address, &format!("query?query={encoded}")).is_some_and(|it| !it.items("/data/result").is_empty())
        };
        sandbox.wait(&format!("{query} has data"), has_data).await;
    }
    let are_evaluated = async || {
        let reply = ask(&address, "rules").unwrap();
        let rules = reply.items("/data/groups/0/rules");
        let pending =
            Vec::from_iter(rules.iter().filter(|rule| rule["state"] == "pending").map(|rule| rule.text("/name")));
        rules.iter().all(|rule| rule["health"] == "ok") && pending == ["TenonNodeHeld", "TenonDaemonStuck"]
    };
    sandbox.wait("the two alerts that apply are pending", are_evaluated).await;
}
