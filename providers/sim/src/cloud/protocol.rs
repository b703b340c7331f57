//! How other processes talk to the simulated cloud: one line of JSON each way over loopback TCP.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tenon_ec2::Catalog;
use tenon_ec2::tags::Tags;
use tenon_ec2::user_data::ClusterInfo;
use tenon_provider::{InstanceState, Labels, NoticeKind, OfferingId, Price};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use crate::kubelet::Disturbance;

#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// Answered with an [`Account`].
    Describe,
    /// Answered with a [`Machine`], or null when no option has capacity.
    Launch {
        token: String,
        tags: Tags,
        options: Vec<LaunchOption>,
    },
    /// Starts a machine that something else launched, under its own ID. Answered like a launch.
    Boot {
        id: String,
        option: LaunchOption,
    },
    /// Answered with every [`Machine`] ever launched.
    List,
    /// Answered with a [`Machine`], or null.
    Get {
        id: String,
    },
    /// Answered with the instance's user data, or null.
    UserData {
        id: String,
    },
    Terminate {
        id: String,
    },
    Inject(Fault),
    /// Starts a machine that has no claim, as a node group would. Answered with its node's name, or null.
    Join {
        instance_type: String,
        labels: Labels,
        unsafe_sysctls: Vec<String>,
        handlers: Vec<String>,
    },
    /// Answered with whether there is such a node.
    Disturb {
        node: String,
        disturbance: Disturbance,
    },
    /// Queues a notice about a node's instance, which is terminated after `ends_in`. Answered with whether there is such a node.
    Notify {
        node: String,
        kind: NoticeKind,
        ends_in: Option<Duration>,
    },
    /// Answered with the instance ID and kind of each notice that is queued.
    Notices,
    /// Takes the notices about an instance off the queue.
    Acknowledge {
        id: String,
    },
    /// Answered once the API server is back.
    RestartApiServer {
        down: Duration,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Fault {
    /// The next launch happens, and its connection closes without a reply.
    LoseReply,
    /// The next launch happens, and its caller waits for a reply that never comes.
    StallReply,
    /// This instance type can no longer be launched.
    SellOut(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Account {
    pub cluster: ClusterInfo,
    pub catalog: Catalog,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LaunchOption {
    pub offering: OfferingId,
    pub image_id: String,
    pub disk_bytes: i64,
    pub user_data: String,
}

/// An instance, as `tenon sandbox instances` prints it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Machine {
    pub id: String,
    #[serde(flatten)]
    pub offering: OfferingId,
    pub state: InstanceState,
    pub price_per_hour: Price,
    pub image_id: String,
    pub launch_time: Timestamp,
    pub tags: Tags,
}

pub(crate) fn address_file(dir: &Path) -> PathBuf {
    dir.join("cloud.address")
}

/// Makes one call to the cloud of the sandbox in `dir`.
pub async fn call<Reply: DeserializeOwned>(dir: &Path, request: &Request) -> Result<Reply> {
    let not_running = || format!("no sandbox is running in {}", dir.display());
    let address: SocketAddr = std::fs::read_to_string(address_file(dir)).with_context(not_running)?.trim().parse()?;
    ensure!(address.ip().is_loopback(), "{} does not name a loopback address", address_file(dir).display());
    let mut stream = TcpStream::connect(address).await.with_context(not_running)?;
    stream.write_all(format!("{}\n", serde_json::to_string(request)?).as_bytes()).await?;
    let mut line = String::new();
    if BufReader::new(stream).read_line(&mut line).await? == 0 {
        bail!("the simulated cloud closed the connection without a reply");
    }
    Ok(serde_json::from_str(&line)?)
}
