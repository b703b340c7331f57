//! Starts the front beside a sandbox, and a controller that has only the front to talk to.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdin, ChildStdout, Command, Output, Stdio};
use std::sync::Mutex;

use serde_json::{Value, json};

use crate::fixtures::*;
use crate::harness::{Running, Sandbox, command, tools};
use crate::objects::Object;

/// A debug build takes seconds to read all of EC2's types, so most tests are offered these.
const FEW_TYPES: &str = r"[cmr](5|5a|6a|6i|6g|8i)\.(large|xlarge|2xlarge)|c5n?\.9xlarge|g5\.(x|12x)large|inf1\.xlarge|m5d?\.metal|f1\.(s|m|l|xl)";

pub struct Front {
    pub port: u16,
    pipes: Mutex<(ChildStdin, BufReader<ChildStdout>)>,
    _process: Running,
}

impl Front {
    /// `TENON_IAM_POLICY` names a policy to enforce in place of the project's own.
    pub fn start(sandbox: &Sandbox, types: &str) -> Self {
        let root = env!("CARGO_MANIFEST_DIR");
        let policy = std::env::var("TENON_IAM_POLICY").unwrap_or(format!("{root}/deploy/iam-policy.json"));
        let mut python = command(tools().join("moto/bin/python"));
        isolate(&mut python).env("MOTO_EC2_LOAD_DEFAULT_AMIS", "false");
        python.env("PYTHONPYCACHEPREFIX", tools().join("pycache"));
        python.arg(format!("{root}/tests/cluster/aws/front")).arg(sandbox.dir.path()).args([&policy, types]);
        let mut child =
            python.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("moto is missing: run `make test`");
        let (input, mut output) = (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()));
        let process = Running(child);
        let mut port = String::new();
        output.read_line(&mut port).unwrap();
        Self {
            port: port.trim().parse().expect("the front failed"),
            pipes: Mutex::new((input, output)),
            _process: process,
        }
    }

    /// Calls a method of front/control.py.
    pub fn ask(&self, verb: &str, arguments: Value) -> Value {
        let (input, output) = &mut *self.pipes.lock().unwrap();
        writeln!(input, "{}", json!([verb, arguments])).unwrap();
        let mut line = String::new();
        output.read_line(&mut line).unwrap();
        serde_json::from_str(&line).expect("the front failed")
    }

    pub fn list(&self, verb: &str) -> Vec<Value> {
        self.ask(verb, json!({})).items("").to_vec()
    }

    /// Calls moto through boto3, so that nothing is checked with the code under test.
    pub fn call(&self, service: &str, action: &str, parameters: Value) -> Value {
        self.ask("call", json!({"service": service, "action": action, "parameters": parameters}))
    }

    pub fn calls(&self, action: &str) -> Vec<Value> {
        self.list("log").into_iter().filter(|entry| entry["action"] == action).collect()
    }

    pub fn instance(&self, id: &str) -> Value {
        self.list("instances").into_iter().find(|instance| instance["InstanceId"] == id).unwrap()
    }

    pub fn state(&self, id: &str) -> String {
        self.instance(id).text("/State/Name").to_owned()
    }

    pub fn subnet(&self, name: &str) -> String {
        let named = json!({"Filters": [{"Name": "tag:Name", "Values": [name]}]});
        self.call("ec2", "DescribeSubnets", named).text("/Subnets/0/SubnetId").to_owned()
    }

    pub fn group(&self, name: &str) -> String {
        let named = json!({"Filters": [{"Name": "group-name", "Values": [name]}]});
        self.call("ec2", "DescribeSecurityGroups", named).text("/SecurityGroups/0/GroupId").to_owned()
    }

    /// An m5.large reservation in zone a, unless the fields say otherwise.
    pub fn reserve(&self, id: &str, count: u32, fields: Value) {
        let mut all = json!({"name": id, "InstanceType": "m5.large", "AvailabilityZone": "us-east-1a", "TotalInstanceCount": count});
        all.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        self.ask("reserve", all);
    }

    pub fn aim<'a>(&self, client: &'a mut Command) -> &'a mut Command {
        aim(client, self.port)
    }

    /// Nothing was denied or throttled, other than by a fault that the test injected.
    pub fn assert_well_behaved(&self) {
        let codes = ["UnauthorizedOperation", "AccessDenied", "RequestLimitExceeded", "FrontCrashed"];
        let mut log = self.list("log");
        log.retain(|entry| codes.contains(&entry.text("/code")) && entry["message"] != "injected");
        // An instance that EC2 does not know has no tags, so no policy allows anything on it.
        log.retain(|entry| !entry.text("/message").ends_with("instance/unknown"));
        assert_eq!(log, [] as [Value; 0]);
    }
}

fn aim(client: &mut Command, port: u16) -> &mut Command {
    isolate(client).env("AWS_ENDPOINT_URL", format!("http://127.0.0.1:{port}"))
}

fn isolate(client: &mut Command) -> &mut Command {
    client.envs([
        ("AWS_ACCESS_KEY_ID", "dummy"),
        ("AWS_SECRET_ACCESS_KEY", "dummy"),
        ("AWS_REGION", "us-east-1"),
        ("AWS_DEFAULT_REGION", "us-east-1"),
        ("AWS_EC2_METADATA_DISABLED", "true"),
        ("AWS_CONFIG_FILE", "/dev/null"),
        ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null"),
    ])
}

pub struct Rig {
    pub sandbox: Sandbox,
    pub front: Front,
}

impl std::ops::Deref for Rig {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Drop for Front {
    fn drop(&mut self) {
        if std::thread::panicking() && !self.pipes.is_poisoned() {
            let failures = self.list("log").into_iter().filter(|entry| entry["code"] != "");
            failures.for_each(|entry| eprintln!("{entry}"));
        }
    }
}

impl Rig {
    pub async fn without_controller(arguments: &[&str]) -> Self {
        Self::offering(FEW_TYPES, arguments).await
    }

    /// `types` is a pattern for the instance types that EC2 has.
    pub async fn offering(types: &str, arguments: &[&str]) -> Self {
        let mut sandbox = Sandbox::without_controller(arguments).await;
        let front = Front::start(&sandbox, types);
        let port = front.port;
        sandbox.provider = Box::new(move |run| aim(run, port).args(["--provider=aws", "--cluster-name=sandbox"]));
        Self { sandbox, front }
    }

    /// With the class `default`, Ready.
    pub async fn start(arguments: &[&str]) -> Self {
        let mut rig = Self::without_controller(&[]).await;
        rig.apply(&[plain_class()]);
        rig.restart(arguments);
        rig.class_where("default", |class| class.has("Ready")).await;
        rig
    }

    pub fn restart(&mut self, arguments: &[&str]) {
        self.sandbox.controller = None;
        self.sandbox.start_controller(&[&["--batch-idle-duration=300ms"], arguments].concat());
    }

    pub fn inject(&self, rule: Value) {
        self.front.ask("inject", rule);
    }

    pub fn heal(&self) {
        self.front.ask("heal", json!({}));
    }

    pub async fn wait_for_code(&self, action: &str, code: &str) {
        let has_come = async || self.front.calls(action).iter().any(|call| call["code"] == code);
        self.wait(&format!("{action} has failed with {code}"), has_come).await;
    }

    /// Until an action has been asked for so many more times.
    pub async fn after_calls(&self, action: &str, more: usize) {
        let before = self.front.calls(action).len();
        self.wait(&format!("{action} is called again"), async || self.front.calls(action).len() >= before + more).await;
    }

    /// The claims of a [`case`] that are not being deleted.
    pub async fn claims_of(&self, pool: &str) -> Vec<Value> {
        let mut claims = self.list("NodeClaim").await;
        claims.retain(|claim| claim.label("karpenter.sh/nodepool") == pool && !claim.is_deleting());
        claims
    }

    /// A command as its user runs it, with the administrator's credentials.
    pub fn tenon(&self, arguments: &[&str]) -> Output {
        let mut tenon = command(env!("CARGO_BIN_EXE_tenon"));
        self.front
            .aim(&mut tenon)
            .args(arguments)
            .env("KUBECONFIG", self.dir.path().join("kubeconfig"))
            .output()
            .unwrap()
    }

    pub fn get(&self, object: &str) -> Value {
        serde_json::from_str(&self.kubectl(&format!("get {object} -o json"))).unwrap()
    }

    pub async fn class_where(&self, name: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let read = || self.get(&format!("ec2nodeclass/{name}"));
        self.until(&format!("the class {name} is as expected"), async || Some(read()).filter(&holds)).await
    }

    /// Until the cluster's live instances are exactly those of its claims.
    pub async fn one_instance_for_each_claim(&self) {
        self.wait("each claim has one instance, and each instance a claim", async || {
            let (claims, mut instances) = (self.list("NodeClaim").await, self.front.list("instances"));
            instances
                .retain(|it| it["State"]["Name"] != "terminated" && it["Tags"]["eks:eks-cluster-name"] == "sandbox");
            let live: BTreeSet<&str> = instances.iter().map(|instance| instance.text("/InstanceId")).collect();
            claims.len() == live.len() && claims.iter().map(instance_id).collect::<BTreeSet<_>>() == live
        })
        .await;
    }

    /// Waits until the pods of a [`case`] run, and returns its pool's instances. Each has a claim of
    /// its own, and no other was ever launched.
    pub async fn outcome(&self, name: &str, pods: usize) -> Vec<Value> {
        self.running(name, pods).await;
        let claims = self.claims_of(name).await;
        let mut instances = self.front.list("instances");
        instances.retain(|instance| instance["Tags"]["karpenter.sh/nodepool"] == name);
        let launched: BTreeSet<&str> = instances.iter().map(|instance| instance.text("/InstanceId")).collect();
        assert_eq!((claims.iter().map(instance_id).collect::<BTreeSet<_>>(), claims.len()), (launched, pods), "{name}");
        instances
    }
}

pub fn instance_id(claim: &Value) -> &str {
    claim.text("/status/providerID").rsplit('/').next().unwrap()
}

/// A pool of its own with these types, and pods that select it and take a `large` node each.
pub fn case(name: &str, types: &[&str], pods: u32) -> [Value; 2] {
    let workload = deployment(name, pods, "1500m").pod("nodeSelector", json!({"karpenter.sh/nodepool": name}));
    [pool(name).requiring(TYPE, "In", types), workload]
}

pub fn with_pool([pool, workload]: [Value; 2], change: impl FnOnce(Value) -> Value) -> [Value; 2] {
    [change(pool), workload]
}

pub fn with_spot(pool: Value) -> Value {
    pool.pod("requirements.0.values", json!(["spot", "on-demand"]))
}

pub fn named(name: &str, fields: Value) -> Value {
    let mut class = plain_class().set("metadata.name", name);
    class["spec"].as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    class["spec"].as_object_mut().unwrap().retain(|_, value| !value.is_null());
    class
}

pub fn with_class(name: &str, instance_type: &str, fields: Value) -> Vec<Value> {
    let [pool, workload] = with_pool(case(name, &[instance_type], 1), |pool| pool.pod("nodeClassRef.name", name));
    vec![named(name, fields), pool, workload]
}

/// Flags for a controller that follows the account closely.
pub const ALERT: [&str; 2] = ["--subnet-refresh-interval=2s", "--sweep-interval=1s"];
