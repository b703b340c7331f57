//! Which cluster this is, and how its nodes reach it.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::time::Duration;

use aws_sdk_ec2::types::{Filter, Tag};
use base64::Engine;
use k8s_openapi::api::core::v1::{Namespace, Service};
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use tenon_ec2::node_class::AmiFamily;
use tenon_ec2::tags;
use tenon_ec2::user_data::ClusterInfo;
use tenon_provider::ProviderError;
use tokio::sync::OnceCell;
use tokio::time::Instant;

use crate::account::{Account, filter, tag};
use crate::error::CallError;
use crate::lock;

const KUBERNETES_TIMEOUT: Duration = Duration::from_secs(30);
/// How long the start waits for EKS when it can do without.
const EKS_PATIENCE: Duration = Duration::from_secs(10);
const VERSION_LIFETIME: Duration = Duration::from_secs(5 * 60);

/// What is left out is taken from EKS.
pub struct ClusterFlags {
    pub name: String,
    pub endpoint: Option<String>,
    pub certificate_authority: Option<String>,
    pub cidr: Option<String>,
}

#[derive(Clone)]
pub struct Identity {
    pub name: String,
    /// That of the namespace kube-system.
    pub uid: Option<String>,
}

impl Identity {
    pub fn filter(&self) -> Filter {
        filter(&format!("tag:{}", tags::CLUSTER_NAME), [&self.name])
    }

    /// Filters take wildcards, and this decides what may be deleted: it compares exactly.
    pub fn owns(&self, resource: &[Tag]) -> bool {
        tag(resource, tags::CLUSTER_NAME) == Some(&self.name)
            && tag(resource, tags::CLUSTER_UID).is_none_or(|uid| self.uid.as_deref() == Some(uid))
    }

    pub fn uid_tag(&self) -> Option<(String, String)> {
        Some((tags::CLUSTER_UID.to_owned(), self.uid.clone()?))
    }
}

pub struct Cluster {
    pub(crate) identity: Identity,
    /// Its range may be empty.
    info: ClusterInfo,
    late_range: OnceCell<String>,
    pub(crate) authorities: BTreeSet<String>,
    version: Mutex<Option<(u32, Instant)>>,
    /// The address of the Service kube-dns.
    pub(crate) dns: Option<String>,
    kubernetes: Option<Client>,
}

impl Cluster {
    pub async fn discover(account: &Account, kubernetes: Client, flags: ClusterFlags) -> Result<Self, ProviderError> {
        Self::discover_trusting(account, kubernetes, flags, None).await
    }

    /// `authority` stands in if neither the flags nor EKS give one. It is base64 of a PEM bundle.
    pub async fn discover_trusting(
        account: &Account,
        kubernetes: Client,
        flags: ClusterFlags,
        authority: Option<String>,
    ) -> Result<Self, ProviderError> {
        let info = info(account, flags, authority).await?;
        let namespaces = Api::<Namespace>::all(kubernetes.clone());
        let system = ListParams::default().fields("metadata.name=kube-system");
        let uid = ask("the namespace kube-system", namespaces.list(&system)).await?.iter().find_map(ResourceExt::uid);
        let uid = uid.ok_or_else(|| ProviderError::Refused("the cluster has no namespace kube-system".to_owned()))?;
        let services = Api::<Service>::namespaced(kubernetes.clone(), "kube-system");
        let dns = ask("the Service kube-dns", services.get_opt("kube-dns")).await.unwrap_or_else(|error| {
            tracing::info!("nodes will work out the DNS address themselves: {error}");
            None
        });
        let dns = dns.and_then(|service| service.spec?.cluster_ip).filter(|ip| ip.parse::<std::net::IpAddr>().is_ok());
        let identity = Identity { name: info.name.clone(), uid: Some(uid) };
        Ok(Self { identity, dns, kubernetes: Some(kubernetes), ..Self::unconnected(info) })
    }

    pub(crate) fn unconnected(info: ClusterInfo) -> Self {
        Self {
            identity: Identity { name: info.name.clone(), uid: None },
            authorities: info.authorities(),
            info,
            late_range: OnceCell::new(),
            version: Mutex::default(),
            dns: None,
            kubernetes: None,
        }
    }

    pub(crate) fn is_ipv6(&self) -> bool {
        let known = Some(&self.info.cidr).filter(|range| !range.is_empty()).or(self.late_range.get());
        known.or(self.dns.as_ref()).is_some_and(|address| address.contains(':'))
    }

    /// With the range of Service addresses, if the family needs it.
    pub(crate) async fn info_for(&self, account: &Account, family: AmiFamily) -> Result<ClusterInfo, ProviderError> {
        let needs_range = family == AmiFamily::AL2023 || (family == AmiFamily::AL2 && self.is_ipv6());
        if !needs_range || !self.info.cidr.is_empty() {
            return Ok(self.info.clone());
        }
        let lacking =
            |cause: &str| format!("the {family:?} family needs the Service range: pass --cluster-cidr ({cause})");
        let look_up = async || {
            let described = describe(account, &self.info.name).await;
            let described = described.map_err(|error| CallError { message: lacking(&error.message), ..error })?;
            described.as_ref().and_then(range).ok_or_else(|| ProviderError::Refused(lacking("EKS does not give it")))
        };
        Ok(ClusterInfo { cidr: self.late_range.get_or_try_init(look_up).await?.clone(), ..self.info.clone() })
    }

    /// Asked again every few minutes, so that aliases follow an upgrade of the control plane.
    pub(crate) async fn minor_version(&self, account: &Account, asks_eks: bool) -> Result<u32, ProviderError> {
        let known = *lock(&self.version);
        if let Some((minor, _)) = known.filter(|(_, at)| at.elapsed() < VERSION_LIFETIME) {
            return Ok(minor);
        }
        let text = match (&self.kubernetes, asks_eks) {
            (Some(client), false) => ask("the Kubernetes version", client.apiserver_version()).await?.minor,
            (None, false) => {
                return Err(ProviderError::Refused("an alias needs the cluster's Kubernetes version".to_owned()));
            }
            (_, true) => describe(account, &self.info.name).await?.and_then(|it| it.version).unwrap_or_default(),
        };
        // EKS's API says such as "1.34", and its API servers "34+".
        let parsed = text.trim_start_matches("1.").trim_end_matches('+').parse::<u32>();
        let minor =
            parsed.map_err(|_| ProviderError::Refused(format!("the Kubernetes version {text:?} is no number")))?;
        // During an upgrade, old and new API servers answer in turns.
        let minor = known.filter(|_| !asks_eks).map_or(minor, |(highest, _)| highest.max(minor));
        *lock(&self.version) = Some((minor, Instant::now()));
        Ok(minor)
    }
}

async fn describe(account: &Account, name: &str) -> Result<Option<aws_sdk_eks::types::Cluster>, CallError> {
    Ok(account.call("DescribeCluster", account.eks.describe_cluster().name(name).send()).await?.cluster)
}

fn range(cluster: &aws_sdk_eks::types::Cluster) -> Option<String> {
    let network = cluster.kubernetes_network_config()?;
    network.service_ipv6_cidr().or(network.service_ipv4_cidr()).map(str::to_owned)
}

async fn ask<T>(what: &str, request: impl Future<Output = kube::Result<T>>) -> Result<T, ProviderError> {
    let failure = |cause: String| ProviderError::Uncertain(format!("reading {what}: {cause}"));
    let reply = tokio::time::timeout(KUBERNETES_TIMEOUT, request).await;
    reply.map_err(|error| failure(error.to_string()))?.map_err(|error| failure(error.to_string()))
}

async fn info(
    account: &Account,
    mut flags: ClusterFlags,
    authority: Option<String>,
) -> Result<ClusterInfo, ProviderError> {
    if flags.endpoint.is_none() || flags.certificate_authority.is_none() || flags.cidr.is_none() {
        let can_do_without = flags.endpoint.is_some() && (flags.certificate_authority.is_some() || authority.is_some());
        let patience = if can_do_without { EKS_PATIENCE } else { Duration::MAX };
        match tokio::time::timeout(patience, describe(account, &flags.name)).await {
            Ok(Ok(Some(cluster))) => {
                flags.cidr = flags.cidr.or(range(&cluster));
                flags.endpoint = flags.endpoint.or(cluster.endpoint);
                flags.certificate_authority =
                    flags.certificate_authority.or(cluster.certificate_authority.and_then(|authority| authority.data));
            }
            Ok(Err(error)) if !can_do_without => {
                let advice = "without EKS, pass --cluster-endpoint, --cluster-ca-bundle and --cluster-cidr";
                return Err(ProviderError::Refused(format!("{} ({advice})", error.message)));
            }
            _ => tracing::info!("EKS does not describe the cluster, so the flags and the client's own settings count"),
        }
    }
    let needed = |value: Option<String>, flag: &str| {
        value.ok_or_else(|| {
            ProviderError::Refused(format!("EKS does not give the cluster's {flag}: pass --cluster-{flag}"))
        })
    };
    Ok(ClusterInfo {
        name: flags.name,
        api_server_endpoint: needed(flags.endpoint, "endpoint")?,
        certificate_authority: needed(flags.certificate_authority.or(authority), "ca-bundle")?,
        cidr: flags.cidr.unwrap_or_default(),
    })
}

/// Certificates in DER, in the form that user data takes.
pub fn authority_bundle(certificates: &[Vec<u8>]) -> String {
    let blocks: Vec<pem::Pem> = certificates.iter().map(|der| pem::Pem::new("CERTIFICATE", der.clone())).collect();
    let text = pem::encode_many_config(&blocks, pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF));
    base64::engine::general_purpose::STANDARD.encode(text)
}
