//! Objects and instances in the form that Karpenter v1.14 leaves them, and its rules for drift.

use serde_json::{Value, json};
use tenon_ec2::{Catalog, shape_labels};

use super::rig::{Rig, instance_id};
use crate::fixtures::*;
use crate::harness::succeeded;
use crate::objects::Object;

const FINALIZER: &str = "karpenter.sh/termination";
pub const PROFILE: &str = "sandbox_8812345";
/// For pools and for classes: the hash's annotation, and the version beside it.
const HASHES: [(&str, &str); 2] = [("karpenter.sh/nodepool-hash", "v3"), ("karpenter.k8s.aws/ec2nodeclass-hash", "v5")];

fn stamp((key, version): (&str, &str)) -> serde_json::Map<String, Value> {
    [(key.to_owned(), json!("1234567890123")), (format!("{key}-version"), json!(version))].into_iter().collect()
}

pub fn stamped(parent: Value) -> Value {
    let hash = HASHES[usize::from(parent["kind"] != "NodePool")];
    parent.set("metadata.annotations", stamp(hash))
}

fn conditions(kinds: &[&str]) -> Value {
    let now = k8s_openapi::jiff::Timestamp::now();
    let condition = |kind: &&str| json!({"type": kind, "status": "True", "reason": kind, "message": "", "lastTransitionTime": format!("{now:.0}")});
    kinds.iter().map(condition).collect()
}

impl Rig {
    pub fn patch(&self, object: &str, options: &[&str], patch: Value) {
        let patch = patch.to_string();
        succeeded(self.try_kubectl(&[&["patch", object, "--type=merge", "-p", &patch], options].concat(), ""));
    }

    /// Gives a class the instance profile that Karpenter would have made for it.
    pub fn karpenter_makes_profile(&self, class: &str) {
        let path = format!(
            "/karpenter/us-east-1/sandbox/{}/",
            self.get(&format!("ec2nodeclass/{class}")).text("/metadata/uid")
        );
        let profile = json!({"InstanceProfileName": PROFILE});
        self.front.call("iam", "CreateInstanceProfile", profile.clone().set("Path", path));
        self.front.call("iam", "AddRoleToInstanceProfile", profile.set("RoleName", "node"));
        let status = json!({"instanceProfile": PROFILE, "conditions": conditions(&["InstanceProfileReady", "Ready"])});
        self.patch(&format!("ec2nodeclass/{class}"), &["--subresource=status"], json!({"status": status}));
    }

    /// An initialised m5.large, with its claim and instance. Returns the Node's name.
    pub async fn karpenter_launches(&self, name: &str, pool: &str, capacity_type: &str) -> String {
        let pool = self.get(&format!("nodepool/{pool}"));
        let class = pool.text("/spec/template/spec/nodeClassRef/name");
        let of_owners = json!({"karpenter.sh/nodepool": pool.name(), "karpenter.k8s.aws/ec2nodeclass": class});
        let mut labels = of_owners.clone().set("kubernetes~io/os", "linux");
        let machine = shape_labels(Catalog::built_in().unwrap().shape("m5.large").unwrap());
        let place =
            [(ZONE, "us-east-1a"), ("topology.kubernetes.io/region", "us-east-1"), (CAPACITY_TYPE, capacity_type)];
        for (key, value) in machine.iter().map(|(key, value)| (key.as_str(), value.as_str())).chain(place) {
            labels[key] = json!(value);
        }
        let (spec, mut template) = (self.get(&format!("ec2nodeclass/{class}"))["spec"].take(), json!({}));
        if capacity_type == "reserved" {
            labels[RESERVATION] = spec["capacityReservationSelectorTerms"][0]["id"].clone();
            template["CapacityReservationSpecification"] = json!({
                "CapacityReservationPreference": "capacity-reservations-only",
                "CapacityReservationTarget": {"CapacityReservationId": labels[RESERVATION]},
            });
        }
        if let Some(group) = spec["placementGroupSelector"]["name"].as_str() {
            labels[GROUP] = json!(format!("pg-{group}"));
            template["Placement"] = json!({"GroupId": labels[GROUP]});
        }
        let (id, image) = self.run_as_karpenter(name, of_owners, template).await;
        let node = self.node_where(&format!("{id}.ec2.internal"), "has joined", |node| node.has("Ready")).await;

        let owned_by = |owner: &Value| {
            let (kind, uid) = (&owner["kind"], &owner["metadata"]["uid"]);
            json!([{"apiVersion": "karpenter.sh/v1", "kind": kind, "name": owner.name(), "uid": uid, "blockOwnerDeletion": true}])
        };
        let mut annotations: serde_json::Map<_, _> = HASHES.into_iter().flat_map(stamp).collect();
        annotations.insert("karpenter.k8s.aws/tagged".to_owned(), json!("true"));
        let metadata = json!({"labels": labels, "annotations": annotations, "finalizers": [FINALIZER]});
        let spec =
            pool["spec"]["template"]["spec"].clone().set("resources.requests", json!({"cpu": "1500m", "pods": "1"}));
        let claim = object("karpenter.sh/v1", "NodeClaim", name).set("spec", spec);
        self.apply(
            &[claim.set("metadata", metadata.clone().set("name", name).set("ownerReferences", owned_by(&pool)))],
        );
        let status = json!({
            "nodeName": node.name(), "providerID": node["spec"]["providerID"], "imageID": image,
            "capacity": node["status"]["capacity"], "allocatable": node["status"]["allocatable"],
            "conditions": conditions(&["Launched", "Registered", "Initialized", "ConsistentStateFound", "Ready"]),
        });
        self.patch(&format!("nodeclaim/{name}"), &["--subresource=status"], json!({"status": status}));
        let metadata = metadata
            .set("ownerReferences", owned_by(&self.get(&format!("nodeclaim/{name}"))))
            .set("labels.karpenter~sh/registered", "true")
            .set("labels.karpenter~sh/initialized", "true");
        self.patch(&format!("node/{}", node.name()), &[], json!({"metadata": metadata, "spec": {"taints": null}}));
        node.name().to_owned()
    }

    /// Returns the IDs of the instance and its image.
    async fn run_as_karpenter(&self, claim: &str, tags: Value, template: Value) -> (String, Value) {
        let minor = self.client.apiserver_version().await.unwrap().minor;
        let parameter = format!("eks/optimized-ami/1.{minor}/amazon-linux-2023/x86_64/standard/recommended/image_id");
        let image = self.front.ask("public_image", json!({"parameter": parameter}));
        let taints = json!([{"key": "karpenter.sh/unregistered", "effect": "NoExecute"}]);
        let kubelet = json!({
            "config": {"maxPods": 29, "registerWithTaints": taints},
            "flags": ["--node-labels=\"karpenter.sh/do-not-sync-taints=true\""],
        });
        let config = json!({"spec": {"cluster": self.front.ask("cluster", json!({})), "kubelet": kubelet}});
        let tags = tags
            .set("kubernetes~io/cluster/sandbox", "owned")
            .set("eks:eks-cluster-name", "sandbox")
            .set("karpenter~sh/nodeclaim", claim);
        let request = json!({
            "tags": tags, "groups": [self.front.group("nodes")], "SubnetId": self.front.subnet("a"),
            "template": template, "InstanceType": "m5.large", "ImageId": image, "UserData": config.to_string(),
        });
        (self.front.ask("run_instance", request).text("").to_owned(), image)
    }

    /// Marks a claim and its node as a controller does that has begun to disrupt them.
    pub fn begin_disruption(&self, claim: &str) {
        let mut status = self.get(&format!("nodeclaim/{claim}"))["status"].take();
        let mark = conditions(&["DisruptionReason"])[0].take().set("reason", "Underutilized");
        status["conditions"].as_array_mut().unwrap().push(mark);
        self.kubectl(&format!("taint node {} karpenter.sh/disrupted:NoSchedule", status.text("/nodeName")));
        self.patch(&format!("nodeclaim/{claim}"), &["--subresource=status"], json!({"status": status}));
    }

    /// Why a Karpenter that started now would replace this claim, or fail to keep it up to date.
    pub fn karpenters_objection(&self, claim: &Value) -> Option<&'static str> {
        let pool = self.get(&format!("nodepool/{}", claim.label("karpenter.sh/nodepool")));
        let class = self.get(&format!("ec2nodeclass/{}", claim.label("karpenter.k8s.aws/ec2nodeclass")));
        let hashes_agree = [&pool, &class].into_iter().zip(HASHES).all(|(parent, (key, version))| {
            let [of_parent, of_claim] = [parent, claim].map(|object| &object["metadata"]["annotations"]);
            let is_current = |annotations: &Value| annotations[format!("{key}-version")] == version;
            // It stamps a claim of another version only if the parent is of another version too.
            if is_current(of_claim) { of_claim[key] == of_parent[key] } else { !is_current(of_parent) }
        });
        let is_met = |requirement: &Value| {
            assert_eq!(requirement["operator"], "In");
            requirement.items("/values").iter().any(|value| value == claim.label(requirement.text("/key")))
        };
        let instance = self.front.instance(instance_id(claim));
        let ids = |items: &[Value], field: &str| items.iter().map(|item| item[field].clone()).collect::<Vec<_>>();
        let is_for_it = |image: &&Value| image.text("/name").contains("/x86_64/standard/");
        let rules = [
            ("marked", !claim.has("Drifted") && !claim.has("DisruptionReason")),
            ("hash", hashes_agree),
            ("requirements", pool.items("/spec/template/spec/requirements").iter().all(is_met)),
            ("image", class.items("/status/amis").iter().find(is_for_it).unwrap()["id"] == claim["status"]["imageID"]),
            ("subnet", ids(class.items("/status/subnets"), "id").contains(&instance["SubnetId"])),
            (
                "groups",
                ids(class.items("/status/securityGroups"), "id") == ids(instance.items("/SecurityGroups"), "GroupId"),
            ),
            ("finalizer", claim["metadata"]["finalizers"] == json!([FINALIZER])),
        ];
        rules.into_iter().find(|(_, holds)| !holds).map(|(rule, _)| rule)
    }
}
