//! `tenon_sim`.

use std::fmt::Debug;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kube::api::DynamicObject;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tenon_ec2 as ec2;
use tenon_provider as provider;
use tenon_sim as sim;

fn sim_provider_type() {
    implements! { sim::SimProvider: Send, Sync, provider::Provider }
    async fn connect(dir: PathBuf, estimates: ec2::Estimates) -> anyhow::Result<sim::SimProvider> {
        sim::SimProvider::connect(dir, estimates).await
    }
}

fn cloud_account_type() {
    all_fields! { sim::cloud::Account: cluster: ec2::user_data::ClusterInfo, catalog: ec2::Catalog }
    implements! { sim::cloud::Account: Clone, Debug, DeserializeOwned, Send, Serialize, Sync }
}

fn cloud_disturbance_type() {
    variants! { sim::cloud::Disturbance:
        Reboot { down: Duration, announced: bool }, RestartKubelet { down: Duration },
        Runtime { handler: String, state: sim::cloud::RuntimeState },
    }
    implements! { sim::cloud::Disturbance: Clone, Debug, DeserializeOwned, Send, Serialize, Sync }
}

fn cloud_fault_type() {
    variants! { sim::cloud::Fault: LoseReply, StallReply, SellOut(String) }
    implements! { sim::cloud::Fault: Clone, Debug, DeserializeOwned, PartialEq, Send, Serialize, Sync }
}

fn cloud_launch_option_type() {
    all_fields! { sim::cloud::LaunchOption:
        offering: provider::OfferingId, image_id: String, disk_bytes: i64, user_data: String,
    }
    implements! { sim::cloud::LaunchOption: Clone, Debug, DeserializeOwned, Send, Serialize, Sync }
}

fn cloud_machine_type() {
    all_fields! { sim::cloud::Machine:
        id: String, offering: provider::OfferingId, state: provider::InstanceState, price_per_hour: provider::Price,
        image_id: String, launch_time: Timestamp, tags: ec2::tags::Tags,
    }
    implements! { sim::cloud::Machine: Clone, Debug, DeserializeOwned, Send, Serialize, Sync }
    implements! { provider::Instance: From<sim::cloud::Machine> }
}

fn cloud_request_type() {
    variants! { sim::cloud::Request:
        Describe, Launch { token: String, tags: ec2::tags::Tags, options: Vec<sim::cloud::LaunchOption> },
        Boot { id: String, option: sim::cloud::LaunchOption }, List, Get { id: String }, UserData { id: String },
        Terminate { id: String }, Inject(sim::cloud::Fault),
        Join { instance_type: String, labels: provider::Labels, unsafe_sysctls: Vec<String>, handlers: Vec<String> },
        Disturb { node: String, disturbance: sim::cloud::Disturbance },
        Notify { node: String, kind: provider::NoticeKind, ends_in: Option<Duration> }, Notices,
        Acknowledge { id: String }, RestartApiServer { down: Duration },
    }
    implements! { sim::cloud::Request: Debug, DeserializeOwned, Send, Serialize, Sync }
}

fn cloud_runtime_state_type() {
    variants! { sim::cloud::RuntimeState: Missing, Broken, Working }
    implements! { sim::cloud::RuntimeState: Clone, Copy, Debug, DeserializeOwned, PartialEq, Send, Serialize, Sync }
}

fn cloud_items() {
    async fn call<Reply: DeserializeOwned>(dir: &Path, request: &sim::cloud::Request) -> anyhow::Result<Reply> {
        sim::cloud::call(dir, request).await
    }
}

fn sandbox_options_type() {
    all_fields! { sim::sandbox::Options:
        dir: PathBuf, bin_dir: Option<PathBuf>, catalog: ec2::Catalog, boot_time: RangeInclusive<Duration>,
        objects: Vec<DynamicObject>, controller: Option<PathBuf>, serves_kwok: bool,
    }
    implements! { sim::sandbox::Options: Send, Sync }
}

fn sandbox_items() {
    async fn run(options: sim::sandbox::Options, stop: impl Future<Output = ()>) -> anyhow::Result<()> {
        sim::sandbox::run(options, stop).await
    }
}
