//! The real SDK against moto's server, on loopback.

use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};

use base64::Engine;
use serde_json::{Value, json};
use tenon_ec2::user_data::NodeSettings;

use crate::fixtures::*;
use crate::harness::{Running, Sandbox, command, succeeded, tools};
use crate::objects::Object;

struct Moto {
    address: String,
    _server: Running,
}

impl Moto {
    async fn start(sandbox: &Sandbox) -> Self {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let mut server = command(tools().join("moto/bin/moto_server"));
        server.args(["-H", "127.0.0.1", "-p", &address.port().to_string()]).stdout(Stdio::null()).stderr(Stdio::null());
        server
            .env("MOTO_EC2_ENABLE_INSTANCE_TYPE_VALIDATION", "true")
            .env("MOTO_ENABLE_AMI_VALIDATION", "true")
            .env("AWS_EC2_METADATA_DISABLED", "true");
        let server = Running(server.spawn().expect("moto is missing: run `make test`"));
        sandbox.wait("moto listens", async || TcpStream::connect(address).is_ok()).await;
        Self { address: address.to_string(), _server: server }
    }

    fn aim(&self, client: &mut Command) {
        client.env("AWS_ENDPOINT_URL", format!("http://{}", self.address)).envs([
            ("AWS_ACCESS_KEY_ID", "dummy"),
            ("AWS_SECRET_ACCESS_KEY", "dummy"),
            ("AWS_REGION", "us-east-1"),
            ("AWS_DEFAULT_REGION", "us-east-1"),
            ("AWS_EC2_METADATA_DISABLED", "true"),
            ("AWS_CONFIG_FILE", "/dev/null"),
            ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null"),
        ]);
    }

    /// Calls EC2 through boto3, so that nothing is checked with the code under test.
    fn ec2(&self, action: &str, parameters: Value) -> Value {
        let script = "import boto3, json, sys; print(json.dumps(getattr(boto3.client('ec2'), sys.argv[1])(**json.loads(sys.argv[2])), default=str))";
        let mut python = command(tools().join("moto/bin/python"));
        self.aim(python.args(["-c", script, action, &parameters.to_string()]));
        serde_json::from_str(&succeeded(python.output().unwrap())).unwrap()
    }

    fn instances(&self) -> Vec<Value> {
        self.ec2("describe_instances", json!({}))
            .items("/Reservations")
            .iter()
            .flat_map(|reservation| reservation.items("/Instances").to_vec())
            .collect()
    }

    fn state(&self, id: &str) -> String {
        self.instances().iter().find(|instance| instance["InstanceId"] == id).unwrap().text("/State/Name").to_owned()
    }

    fn run_tagged(&self, image: &Value, tags: &[(&str, &str)]) -> String {
        let tags: Vec<Value> = tags.iter().map(|(key, value)| json!({"Key": key, "Value": value})).collect();
        let request = json!({"ImageId": image, "MinCount": 1, "MaxCount": 1, "TagSpecifications": [{"ResourceType": "instance", "Tags": tags}]});
        self.ec2("run_instances", request).text("/Instances/0/InstanceId").to_owned()
    }

    fn start_controller(&self, sandbox: &mut Sandbox) {
        let mut run = sandbox.controller_command();
        self.aim(run.args(["--provider=aws", "--cluster-name=test", "--cluster-endpoint=https://127.0.0.1:1"]));
        run.args(["--cluster-ca-bundle=Y2E=", "--cluster-cidr=10.100.0.0/16"]);
        sandbox.controller = Some(Running(run.spawn().unwrap()));
    }
}

fn tag<'a>(instance: &'a Value, key: &str) -> &'a str {
    instance.items("/Tags").iter().find(|tag| tag["Key"] == key).map_or("", |tag| tag.text("/Value"))
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pending_pod_becomes_one_instance_which_goes_with_its_claim() {
    let mut sandbox = Sandbox::without_controller(&[]).await;
    let moto = Moto::start(&sandbox).await;
    let image =
        moto.ec2("describe_images", json!({"Filters": [{"Name": "architecture", "Values": ["x86_64"]}]}))["Images"][0]
            ["ImageId"]
            .take();
    let subnet = moto.ec2("describe_subnets", json!({}))["Subnets"][1].take();
    let group = moto.ec2("describe_security_groups", json!({}))["SecurityGroups"][0]["GroupId"].take();
    let note = "a \"b\" $(c) & <d>";
    let spec = json!({
        "amiFamily": "AL2023", "amiSelectorTerms": [{"id": image}], "instanceProfile": "node", "tags": {"note": note},
        "subnetSelectorTerms": [{"id": subnet["SubnetId"]}], "securityGroupSelectorTerms": [{"id": group}],
    });
    let pool = pool_of(&["m5.large", "m5.xlarge"]);
    let web = pod("web", "1").pod("runtimeClassName", "sysbox-runc");
    sandbox.apply(&[
        plain_class().set("spec", spec),
        plain_class().set("metadata.name", "by-tags"),
        pool,
        sysbox(),
        profile("default", "sysbox-runc"),
        web,
    ]);
    moto.start_controller(&mut sandbox);
    let launched = async || sandbox.list("NodeClaim").await.into_iter().find(|claim| claim.has("Launched"));
    let claim = sandbox.until("the claim is launched", launched).await;

    let [instance] = moto.instances().try_into().unwrap();
    let id = instance.text("/InstanceId");
    assert_eq!(claim.text("/status/providerID"), format!("aws:///{}/{id}", subnet.text("/AvailabilityZone")));
    assert_eq!(
        (&instance["InstanceType"], &instance["SubnetId"], &instance["ImageId"]),
        (&json!("m5.large"), &subnet["SubnetId"], &image)
    );
    let tags = [
        "kubernetes.io/cluster/test",
        "eks:eks-cluster-name",
        "karpenter.sh/nodepool",
        "karpenter.sh/nodeclaim",
        "note",
    ];
    assert_eq!(tags.map(|key| tag(&instance, key)), ["owned", "test", "default", claim.name(), note]);

    let encoded = moto.ec2("describe_instance_attribute", json!({"InstanceId": id, "Attribute": "userData"}));
    let user_data = base64::engine::general_purpose::STANDARD.decode(encoded.text("/UserData/Value")).unwrap();
    let settings = NodeSettings::read(&String::from_utf8(user_data).unwrap()).unwrap();
    assert_eq!(
        (settings.cluster.name.as_str(), settings.kubelet.max_pods, settings.labels["sysbox-runtime"].as_str()),
        ("test", Some(29), "running")
    );
    assert!(settings.runtime_handlers.contains("sysbox-runc"));

    // moto does not copy these from the template to the instance.
    let version = json!({"LaunchTemplateId": tag(&instance, "aws:ec2launchtemplate:id"), "Versions": ["$Latest"]});
    let data =
        moto.ec2("describe_launch_template_versions", version)["LaunchTemplateVersions"][0]["LaunchTemplateData"]
            .take();
    assert_eq!(
        (&data["NetworkInterfaces"][0]["Groups"], data.text("/IamInstanceProfile/Name")),
        (&json!([group]), "node")
    );
    assert_eq!(
        (data.text("/MetadataOptions/HttpTokens"), &data["BlockDeviceMappings"][0]["Ebs"]["VolumeSize"]),
        ("required", &json!(20))
    );
    sandbox
        .wait("the other class says why it is not ready", async || {
            sandbox.kubectl("get ec2nodeclass by-tags -o yaml").contains("only terms with an id")
        })
        .await;

    // moto ignores client tokens, so only the search by tag can stop a second launch here.
    sandbox.controller = None;
    sandbox.kubectl(&format!(
        "patch nodeclaim {} --subresource=status --type=merge -p {}",
        claim.name(),
        json!({"status": null})
    ));
    moto.start_controller(&mut sandbox);
    let launched = async || sandbox.list("NodeClaim").await.into_iter().find(|claim| claim.has("Launched"));
    assert_eq!(
        sandbox.until("the launch is recorded again", launched).await["status"]["providerID"],
        claim["status"]["providerID"]
    );
    assert_eq!(moto.instances().len(), 1);

    let foreign = moto.run_tagged(&image, &[("eks:eks-cluster-name", "other"), ("tenon.sh/nodeclaim-uid", "gone")]);
    let not_tenons = moto.run_tagged(&image, &[("eks:eks-cluster-name", "test")]);
    let orphan = moto.run_tagged(&image, &[("eks:eks-cluster-name", "test"), ("tenon.sh/nodeclaim-uid", "gone")]);
    sandbox.wait("the orphan is collected", async || moto.state(&orphan) == "terminated").await;
    assert_eq!([id, &foreign, &not_tenons].map(|id| moto.state(id)), ["running"; 3]);

    sandbox.kubectl("delete pod web");
    sandbox.kubectl(&format!("delete nodeclaim {} --timeout=2m", claim.name()));
    assert_eq!(moto.state(id), "terminated");
}
