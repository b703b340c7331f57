//! Churns a cluster through the AWS provider while everything around the controller fails.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastrand::Rng;
use futures::StreamExt;
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event};
use serde_json::{Value, json};

use super::rig::{Rig, instance_id};
use crate::fixtures::*;
use crate::lag::Lag;
use crate::objects::Object;
use crate::safety::DISRUPTED;

const TYPES: [&str; 6] = ["m5.large", "m5.xlarge", "c5.large", "c5.xlarge", "m6i.large", "m6i.2xlarge"];
const APPS: [(&str, &str); 3] = [("small", "300m"), ("medium", "900m"), ("large", "2500m")];
const CPU_LIMIT: u32 = 60;
const BUDGET: usize = 2;
const FLAGS: [&str; 4] =
    ["--settle-time=2s", "--time-limit=200ms", "--subnet-refresh-interval=5s", "--enable-zonal-shift"];

fn soak_pool(version: u32) -> Value {
    buying(pool_of(&TYPES), &["reserved", "on-demand"])
        .set("spec.template.metadata.labels.version", version.to_string())
        .set("spec.limits.cpu", CPU_LIMIT)
        .set("spec.disruption", json!({"consolidateAfter": "0s", "budgets": [{"nodes": BUDGET.to_string()}]}))
}

/// Calls `check` with every object of a kind, and the one that changed, after each change. It outlasts the API server.
fn follow(
    rig: &Rig,
    kind: &str,
    mut check: impl FnMut(&HashMap<String, Value>, &Value) + Send + 'static,
) -> tokio::task::JoinHandle<()> {
    let mut events = watcher::watcher(rig.api(kind), Default::default()).default_backoff().boxed();
    tokio::spawn(async move {
        let mut objects = HashMap::new();
        while let Some(event) = events.next().await {
            match event {
                Ok(Event::Init) => objects.clear(),
                Ok(Event::InitApply(object)) => drop(objects.insert(json!(object).name().to_owned(), json!(object))),
                Ok(Event::Apply(object)) => {
                    let object = json!(object);
                    objects.insert(object.name().to_owned(), object.clone());
                    check(&objects, &object);
                }
                Ok(Event::Delete(object)) => drop(objects.remove(json!(object).name())),
                Ok(Event::InitDone) | Err(_) => {}
            }
        }
    })
}

fn is_making_room(claim: &Value) -> bool {
    let room = serde_json::from_str(claim.text("/metadata/annotations/tenon.sh~1room")).unwrap_or(Value::Null);
    !room.items("/pods").is_empty()
}

fn check_claims(claims: &HashMap<String, Value>, _: &Value) {
    let cpus: u32 =
        claims.values().map(|claim| claim.label("karpenter.k8s.aws/instance-cpu").parse::<u32>().unwrap()).sum();
    assert!(cpus <= CPU_LIMIT, "the pool has {cpus} CPUs");
    let is_disrupted =
        |claim: &&Value| (claim.has("DisruptionReason") || is_making_room(claim)) && !claim.has("InstanceTerminating");
    assert!(claims.values().filter(is_disrupted).count() <= BUDGET, "the budget was exceeded");
}

struct Soak {
    rig: Rig,
    lag: Lag,
    rng: Rng,
    version: u32,
    reservations: u32,
    is_shifted: bool,
    /// The nodes whose instances were ended behind the controller's back.
    killed: Arc<Mutex<Vec<String>>>,
}

impl Soak {
    fn churn(&mut self) {
        let (app, cpu) = APPS[self.rng.usize(..APPS.len())];
        self.version += u32::from(self.rng.usize(..10) == 0);
        let agent = daemon_set("agent", &format!("{}m", 100 + 200 * (self.version % 3)));
        self.rig.apply(&[deployment(app, self.rng.u32(..7), cpu), soak_pool(self.version / 2), agent]);
    }

    async fn inject(&mut self, may_kill: bool) -> &'static str {
        let Self { rig, rng, .. } = self;
        let action =
            ["CreateFleet", "CreateFleet", "DescribeInstances", "TerminateInstances", "CreateTags"][rng.usize(..5)];
        let (name, rule) = match rng.usize(..53) {
            44..48 => {
                // The one before the last ends, so there are two at most.
                let fields =
                    json!({"InstanceType": TYPES[rng.usize(..TYPES.len())], "Tags": [{"Key": "team", "Value": "a"}]});
                rig.front.reserve(&format!("cr-{}", self.reservations), rng.u32(1..4), fields);
                if let Some(old) = self.reservations.checked_sub(2) {
                    rig.front.ask("reserve", json!({"name": format!("cr-{old}"), "State": "expired"}));
                }
                self.reservations += 1;
                return "reservation begun, and another ended";
            }
            48..51 => {
                self.is_shifted = !self.is_shifted;
                let zone = format!("us-east-1{}", rng.char('a'..='c'));
                rig.front.ask("shift", json!({"away": Vec::from_iter(self.is_shifted.then_some(zone)), "seconds": 30}));
                return "zonal shift begun or ended";
            }
            51.. if may_kill => {
                for service in ["iam", "ssm"] {
                    rig.inject(
                        json!({"when": {"service": service}, "code": "ServiceUnavailable", "status": 503, "times": 9}),
                    );
                }
                rig.restart(&FLAGS);
                return "controller killed while IAM and SSM are down";
            }
            0..7 if may_kill => {
                rig.restart(&FLAGS);
                return "controller killed";
            }
            7 => {
                rig.cloud(&["restart-api-server"]);
                return "API server restarted";
            }
            8..12 | 40.. => {
                self.lag.holds_pods.store(true, Ordering::SeqCst);
                self.churn();
                tokio::time::sleep(Duration::from_millis(self.rng.u64(..5000))).await;
                let expires = self.rng.bool();
                if expires {
                    self.lag.expire_watches();
                }
                self.lag.holds_pods.store(false, Ordering::SeqCst);
                return if expires { "pod watch held, and every watch expired" } else { "pod watch held" };
            }
            12 | 13 => match rng.choice(rig.list("NodeClaim").await).filter(|claim| claim.has("Initialized")) {
                Some(claim) => {
                    self.killed.lock().unwrap().push(claim.text("/status/nodeName").to_owned());
                    rig.front.ask("terminate", json!({"instance": instance_id(&claim)}));
                    return "instance terminated";
                }
                None => return "",
            },
            14..20 => (
                "throttled",
                json!({"when": {"action": action}, "code": "RequestLimitExceeded", "status": 503, "times": 4}),
            ),
            20..28 => ("reply dropped", json!({"when": {"action": action}, "drop": true, "times": rng.usize(1..5)})),
            28..32 => (
                "internal error",
                json!({"when": {"action": action}, "code": "InternalError", "status": 500, "times": 4}),
            ),
            _ => {
                let when = json!({"fleet": true, "type": TYPES[rng.usize(1..TYPES.len())]});
                ("no capacity", json!({"when": when, "code": "InsufficientInstanceCapacity", "times": 3}))
            }
        };
        rig.front.ask("inject", rule);
        name
    }

    fn resident_mb(&self) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.rig.controller.as_ref().unwrap().0.id()))
            .unwrap_or_default();
        status
            .lines()
            .find_map(|line| line.strip_prefix("VmRSS:")?.trim().strip_suffix(" kB")?.parse::<u64>().ok())
            .unwrap_or(0)
            / 1000
    }

    /// A controller that cannot reach the API server as it starts exits, and its Deployment would restart it.
    fn keep_running(&mut self) {
        if self.rig.sandbox.controller.as_mut().unwrap().0.try_wait().unwrap().is_some() {
            self.rig.restart(&FLAGS);
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "slow: make soak"]
async fn soak() {
    let (seed, faults) = (setting("TENON_SEED", 1), setting("TENON_FAULTS", 200));
    let mut rig = Rig::without_controller(&[]).await;
    let lag = Lag::start(&rig).await;
    let class = plain_class().set("spec.capacityReservationSelectorTerms", json!([{"tags": {"team": "a"}}]));
    rig.front.ask("shift", json!({"away": []}));
    rig.apply(&[class, soak_pool(0), deployment("guarded", 4, "500m"), pdb("guarded", 1)]);
    rig.restart(&FLAGS);
    let mut soak = Soak {
        rig,
        lag,
        rng: Rng::with_seed(seed),
        version: 0,
        reservations: 0,
        is_shifted: false,
        killed: Arc::default(),
    };
    let killed = soak.killed.clone();
    // The Eviction API keeps the PDB, so only a pod that went some other way could break it.
    let check_pods = move |_: &HashMap<String, Value>, pod: &Value| {
        let is_lost = pod.node().is_empty() || killed.lock().unwrap().iter().any(|node| node == pod.node());
        assert!(pod.label("app") != "guarded" || !pod.is_deleting() || pod.has("DisruptionTarget") || is_lost, "{pod}");
    };
    let checks = [follow(&soak.rig, "NodeClaim", check_claims), follow(&soak.rig, "Pod", check_pods)];

    let (mut injected, mut memory) = (BTreeMap::new(), Vec::new());
    for done in 0..faults {
        if soak.rng.usize(..3) == 0 {
            soak.churn();
        }
        tokio::time::sleep(Duration::from_millis(soak.rng.u64(..3000))).await;
        // One process lasts through the final third, to show what its memory does.
        let may_kill = done < faults * 2 / 3;
        let mut name = "";
        while name.is_empty() {
            name = soak.inject(may_kill).await;
        }
        *injected.entry(name).or_insert(0) += 1;
        soak.keep_running();
        memory.extend((!may_kill && done % 10 == 9).then(|| soak.resident_mb()));
        assert!(checks.iter().all(|check| !check.is_finished()), "a limit was broken, with the seed {seed}");
    }

    // A restart forgets which offerings to avoid, which would otherwise take minutes to run out.
    soak.rig.heal();
    soak.rig.front.ask("shift", json!({"away": []}));
    soak.rig.restart(&FLAGS);
    let rig = &soak.rig;
    let version = (soak.version / 2).to_string();
    let is_current =
        |node: &Value| node.label("version") == version && !node.is_cordoned() && !node.has_taint(DISRUPTED);
    // Each wait is bounded, and a rollout of every node can take several.
    for left in (0..rig.list("Node").await.len()).rev() {
        rig.wait("another node is open and current", async || {
            rig.list("Node").await.iter().filter(|node| !is_current(node)).count() <= left
        })
        .await;
    }
    rig.settled(1).await;
    rig.one_instance_for_each_claim().await;
    let reserved = |instances: &[Value], id: &str| {
        let live = instances.iter().filter(|it| it["State"]["Name"] != "terminated");
        live.filter(|it| it["CapacityReservationId"].as_str().unwrap_or_default() == id).count()
    };
    rig.wait("each claim is labelled with the reservation that its instance is in", async || {
        let (claims, instances) = (rig.list("NodeClaim").await, rig.front.list("instances"));
        let labelled = |id: &str| claims.iter().filter(|claim| claim.label(RESERVATION) == id).count();
        claims.iter().map(|claim| claim.label(RESERVATION)).all(|id| labelled(id) == reserved(&instances, id))
    })
    .await;
    let (instances, errors) =
        (rig.front.list("instances"), rig.front.list("log").iter().filter(|call| call["code"] != "").count());
    let mut names: Vec<&str> =
        instances.iter().map(|it| it.text("/Tags/karpenter.sh~1nodeclaim")).filter(|name| !name.is_empty()).collect();
    names.sort_unstable();
    assert!(names.windows(2).all(|pair| pair[0] != pair[1]), "a claim had two instances: {names:?}");
    assert!(checks.iter().all(|check| !check.is_finished()) && !rig.log().contains("which is a bug"));
    let was_reserved = |it: &&Value| it["CapacityReservationSpecification"]["CapacityReservationTarget"].is_object();
    let in_reservations = instances.iter().filter(was_reserved).count();
    assert!(in_reservations > 0 || soak.reservations < 5);
    println!(
        "seed {seed}: {injected:?}; {} launches, {in_reservations} of them reserved, {errors} failed calls; resident MB: {memory:?}",
        instances.len()
    );
}
