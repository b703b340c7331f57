//! The flags that say how a controller takes turns with others, and where it listens.

use std::net::{IpAddr, Ipv4Addr};

use tenon_controllers::{Election, Ports};

#[derive(clap::Args)]
pub struct ReplicaArgs {
    /// Act at once, without the Lease. Only one controller may then run
    #[arg(long, env = "DISABLE_LEADER_ELECTION", num_args = 0..=1, default_value = "false", default_missing_value = "true",
        action = clap::ArgAction::Set, value_parser = clap::builder::BoolishValueParser::new(), value_name = "BOOL")]
    disable_leader_election: bool,
    /// The Lease that the leader holds [default: karpenter-leader-election; tenon-leader-election for --provider none]
    #[arg(long, env = "LEADER_ELECTION_NAME", value_name = "NAME")]
    leader_election_name: Option<String>,
    /// That Lease's namespace [default: the pod's own, or kube-system outside a pod]
    #[arg(long, env = "LEADER_ELECTION_NAMESPACE", value_name = "NAMESPACE")]
    leader_election_namespace: Option<String>,
    /// The port of /metrics; 0 is any free one [default: 8080, if it is free]
    #[arg(long, env = "METRICS_PORT", value_name = "PORT")]
    metrics_port: Option<u16>,
    /// The port of /healthz and /readyz; 0 is any free one [default: 8081, if it is free]
    #[arg(long, env = "HEALTH_PROBE_PORT", value_name = "PORT")]
    health_probe_port: Option<u16>,
    /// The address to listen on [default: every address; loopback for --provider sim]
    #[arg(long, env = "TENON_BIND_ADDRESS", value_name = "IP")]
    bind_address: Option<IpAddr>,
}

impl ReplicaArgs {
    /// A controller that launches nothing can work beside Karpenter, and so must not wait for its Lease.
    pub fn election(&self, launches: bool) -> Option<Election> {
        let given = |value: &Option<String>| value.clone().filter(|value| !value.is_empty());
        let usual = if launches { Election::KARPENTERS_LEASE } else { "tenon-leader-election" };
        (!self.disable_leader_election).then(|| Election {
            lease: given(&self.leader_election_name).unwrap_or_else(|| usual.to_owned()),
            namespace: given(&self.leader_election_namespace),
        })
    }

    pub fn ports(&self, is_simulated: bool) -> Ports {
        let address = self.bind_address.or(is_simulated.then_some(Ipv4Addr::LOCALHOST.into()));
        Ports { address, metrics: self.metrics_port, health: self.health_probe_port }
    }
}
