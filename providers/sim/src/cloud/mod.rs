//! The simulated cloud. It lives in the sandbox's process, so its machines outlive the controller.

mod protocol;

use std::collections::{HashMap, HashSet, VecDeque};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use tenon_ec2::Shape;
use tenon_ec2::tags::Tags;
use tenon_provider::{CapacityType, InstanceState, Labels, NoticeKind, OfferingId};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Mutex, mpsc, oneshot};
use tokio::task::AbortHandle;

use crate::guest::Guests;
pub use crate::kubelet::{Disturbance, RuntimeState};
use crate::kubelet::{Host, Kubelets, node_name};
pub(crate) use protocol::address_file;
pub use protocol::{Account, Fault, LaunchOption, Machine, Request, call};

const UNMANAGED_IMAGE: &str = "ami-unmanaged";

/// Asks for the API server to be down for a while. The sender is dropped once it is back.
pub(crate) type Restart = (Duration, oneshot::Sender<()>);

pub(crate) struct Cloud {
    account: Account,
    kubelets: Arc<Kubelets>,
    guests: Option<Guests>,
    boot_time: RangeInclusive<Duration>,
    restarts: mpsc::Sender<Restart>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    records: Vec<Record>,
    /// Each client token's record, so that a repeated launch gets the first answer.
    tokens: HashMap<String, usize>,
    reply_faults: VecDeque<Fault>,
    sold_out: HashSet<String>,
    notices: Vec<(String, NoticeKind)>,
}

struct Record {
    machine: Machine,
    user_data: String,
    power: AbortHandle,
}

impl State {
    fn terminate(&mut self, id: &str) {
        if let Some(record) = self.record(id) {
            record.power.abort();
            record.machine.state = InstanceState::Terminated;
        }
    }

    fn record(&mut self, id: &str) -> Option<&mut Record> {
        self.records.iter_mut().find(|record| record.machine.id == id)
    }
}

impl Cloud {
    pub fn new(
        account: Account,
        kubelets: Arc<Kubelets>,
        guests: Option<Guests>,
        boot_time: RangeInclusive<Duration>,
        restarts: mpsc::Sender<Restart>,
    ) -> Arc<Self> {
        Arc::new(Self { account, kubelets, guests, boot_time, restarts, state: Mutex::default() })
    }

    pub async fn serve(self: Arc<Self>, listener: TcpListener) -> Result<()> {
        loop {
            let (stream, _) = listener.accept().await?;
            let cloud = self.clone();
            tokio::spawn(async move {
                if let Err(error) = cloud.converse(stream).await {
                    tracing::debug!("a call to the simulated cloud failed: {error:#}");
                }
            });
        }
    }

    async fn converse(self: Arc<Self>, stream: TcpStream) -> Result<()> {
        let mut stream = BufReader::new(stream);
        let mut line = String::new();
        stream.read_line(&mut line).await?;
        let (reply, fault) = self.answer(serde_json::from_str(&line)?).await;
        match fault {
            None => stream.write_all(format!("{reply}\n").as_bytes()).await?,
            Some(Fault::StallReply) => drop(stream.read_line(&mut line).await?),
            Some(_) => {}
        }
        Ok(())
    }

    async fn answer(self: &Arc<Self>, request: Request) -> (Value, Option<Fault>) {
        let mut state = self.state.lock().await;
        let reply = match request {
            Request::Describe => json!(self.account),
            Request::Launch { token, tags, options } => {
                return (json!(self.launch(&mut state, None, token, tags, options)), state.reply_faults.pop_front());
            }
            Request::Boot { id, option } => {
                json!(self.launch(&mut state, Some(id.clone()), id, Tags::new(), vec![option]))
            }
            Request::List => state.records.iter().map(|record| json!(record.machine)).collect(),
            Request::Get { id } => json!(state.record(&id).map(|record| &record.machine)),
            Request::UserData { id } => json!(state.record(&id).map(|record| &record.user_data)),
            Request::Terminate { id } => {
                state.terminate(&id);
                Value::Null
            }
            Request::Notify { node, kind, ends_in } => {
                let id = state.records.iter().map(|record| record.machine.id.clone()).find(|id| node_name(id) == node);
                state.notices.extend(id.clone().map(|id| (id, kind)));
                if let Some((id, wait)) = id.clone().zip(ends_in) {
                    let cloud = self.clone();
                    tokio::spawn(async move {
                        tokio::time::sleep(wait).await;
                        cloud.state.lock().await.terminate(&id);
                    });
                }
                json!(id.is_some())
            }
            Request::Notices => json!(state.notices),
            Request::Acknowledge { id } => {
                state.notices.retain(|(about, _)| *about != id);
                Value::Null
            }
            Request::Join { instance_type, labels, unsafe_sysctls, handlers } => {
                let option = self.unmanaged(instance_type, &labels, &unsafe_sysctls, &handlers);
                let token = format!("joined/{}", state.records.len());
                json!(
                    self.launch(&mut state, None, token, Tags::new(), vec![option])
                        .map(|machine| node_name(&machine.id))
                )
            }
            Request::Disturb { node, disturbance } => match &self.guests {
                Some(guests) if guests.disturb(&node, disturbance.clone()).await => json!(true),
                _ => json!(self.kubelets.disturb(&node, disturbance).await),
            },
            Request::RestartApiServer { down } => {
                drop(state);
                let (done, is_back) = oneshot::channel();
                json!(self.restarts.send((down, done)).await.is_ok() && is_back.await.is_ok())
            }
            Request::Inject(Fault::SellOut(instance_type)) => {
                state.sold_out.insert(instance_type);
                Value::Null
            }
            Request::Inject(fault) => {
                state.reply_faults.push_back(fault);
                Value::Null
            }
        };
        (reply, None)
    }

    fn launch(
        self: &Arc<Self>,
        state: &mut State,
        id: Option<String>,
        token: String,
        tags: Tags,
        options: Vec<LaunchOption>,
    ) -> Option<Machine> {
        if let Some(index) = state.tokens.get(&token) {
            return Some(state.records[*index].machine.clone());
        }
        let (option, shape) = options.into_iter().find_map(|option| {
            let shape = self.account.catalog.shape(&option.offering.instance_type)?;
            let has_room =
                self.guests_for(&option).is_none_or(|guests| guests.has_room(shape, self.memory_used(state)));
            (has_room && !state.sold_out.contains(&shape.name)).then_some((option, shape))
        })?;
        let index = state.records.len();
        let machine = Machine {
            id: id.unwrap_or_else(|| format!("i-{:017x}", index + 1)),
            price_per_hour: match option.offering.capacity_type {
                CapacityType::Spot => shape.spot.unwrap_or(shape.on_demand),
                CapacityType::OnDemand => shape.on_demand,
            },
            offering: option.offering.clone(),
            state: InstanceState::Pending,
            image_id: option.image_id.clone(),
            launch_time: Timestamp::now(),
            tags,
        };
        let user_data = option.user_data.clone();
        let power = tokio::spawn(self.clone().boot(machine.id.clone(), shape.clone(), option)).abort_handle();
        state.tokens.insert(token, index);
        state.records.push(Record { machine: machine.clone(), user_data, power });
        Some(machine)
    }

    /// A machine that Tenon does not manage is always simulated.
    fn guests_for(&self, option: &LaunchOption) -> Option<&Guests> {
        self.guests.as_ref().filter(|_| option.image_id != UNMANAGED_IMAGE)
    }

    fn memory_used(&self, state: &State) -> i64 {
        let machines = state.records.iter().map(|record| &record.machine);
        let guests = machines.filter(|machine| machine.state.is_live() && machine.image_id != UNMANAGED_IMAGE);
        guests
            .filter_map(|guest| self.account.catalog.shape(&guest.offering.instance_type))
            .map(|it| it.memory_mib)
            .sum()
    }

    /// An on-demand machine in the first zone, with no reserves.
    fn unmanaged(
        &self,
        instance_type: String,
        labels: &Labels,
        sysctls: &[String],
        handlers: &[String],
    ) -> LaunchOption {
        let labels: Vec<String> = labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
        let tables: String = handlers
            .iter()
            .map(|name| format!("[plugins.'io.containerd.grpc.v1.cri'.containerd.runtimes.{name:?}]\n"))
            .collect();
        let spec = json!({
        "cluster": self.account.cluster,
        "containerd": {"config": tables},
        "kubelet": {"flags": [format!("--node-labels={}", labels.join(","))], "config": {"allowedUnsafeSysctls": sysctls}},
        });
        let zone = self.account.catalog.zones().into_iter().next().unwrap_or_default();
        LaunchOption {
            offering: OfferingId { instance_type, zone, capacity_type: CapacityType::OnDemand },
            image_id: UNMANAGED_IMAGE.to_owned(),
            disk_bytes: 20 << 30,
            user_data: json!({"spec": spec}).to_string(),
        }
    }

    async fn boot(self: Arc<Self>, id: String, shape: Shape, option: LaunchOption) {
        let (least, most) = (*self.boot_time.start(), *self.boot_time.end());
        tokio::time::sleep(least + most.saturating_sub(least).mul_f64(fastrand::f64())).await;
        if let Some(record) = self.state.lock().await.record(&id).filter(|record| record.machine.state.is_live()) {
            record.machine.state = InstanceState::Running;
        }
        let host = Host { id: id.clone(), shape, zone: option.offering.zone.clone(), disk_bytes: option.disk_bytes };
        // As on EC2, the machine goes on running and costing money when its kubelet fails.
        let outcome = match self.guests_for(&option) {
            Some(guests) => guests.run(host, &option.image_id, &option.user_data).await,
            None => self.kubelets.run(&self.account.cluster, host, &option.user_data).await,
        };
        if let Err(error) = outcome {
            tracing::warn!("the kubelet on {id} failed: {error:#}");
        }
    }
}
