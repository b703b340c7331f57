//! The admission webhook that steers pods with unsafe sysctls.
//!
//! The scheduler does not look at sysctls, so such a pod is never unschedulable: it is bound,
//! rejected and replaced, without pause. Admission is the only place to step in.

mod certificate;
pub mod check;
mod review;

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::{Bytes, Incoming};
use hyper::{Request, Response, Uri};
use hyper_util::rt::TokioIo;
use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::MutatingWebhookConfiguration;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client};
use serde_json::{Value, json};
use tenon_cluster::Cache;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;

use crate::leader::OtherLeader;
use crate::requests::timed;

const CONFIGURATION: &str = tenon_api::keys::WEBHOOK_CONFIGURATION;
const REFRESH: Duration = Duration::from_secs(30);
const RETRY: Duration = Duration::from_secs(2);
/// Above the largest object that the API server takes.
const LARGEST_REVIEW: usize = 8 << 20;
/// The API server reconnects. Anything else that lingers is dropped.
const CONNECTION_LIFETIME: Duration = Duration::from_secs(5 * 60);

/// How the API server reaches the webhook.
#[derive(Clone, Debug)]
pub enum Route {
    /// Port 443 of this Service, in the controller's namespace.
    Service(String),
    Url(Uri),
    /// Directly: the two share a machine.
    Loopback,
}

pub struct Webhook {
    listener: TcpListener,
    route: Route,
}

impl Webhook {
    pub async fn bind(port: u16, route: Route) -> Result<Self> {
        let addresses: &[IpAddr] = match route {
            Route::Loopback => &[[127, 0, 0, 1].into()],
            _ => &[[0_u16; 8].into(), [0_u8; 4].into()],
        };
        let addresses: Vec<SocketAddr> = addresses.iter().map(|address| (*address, port).into()).collect();
        let listener = TcpListener::bind(addresses.as_slice())
            .await
            .with_context(|| format!("binding the webhook to port {port}"))?;
        Ok(Self { listener, route })
    }

    /// Serves for ever. It decides nothing, so a standby may run it too. It steers no pod while an
    /// other controller leads, who would give no node the label that the pod then needs.
    pub async fn run(self, client: Client, cache: Arc<Cache>, other_leader: OtherLeader) {
        let (publish, acceptor) = watch::channel(None);
        let serve = async {
            loop {
                let accepted = self.listener.accept().await;
                let current = acceptor.borrow().clone();
                match (accepted, current) {
                    (Ok((stream, _)), Some(acceptor)) => {
                        drop(tokio::spawn(converse(stream, acceptor, cache.clone(), other_leader.clone())))
                    }
                    (Ok(_), None) => {}
                    (Err(error), _) => {
                        tracing::warn!("the webhook could not accept a connection: {error}");
                        tokio::time::sleep(RETRY).await;
                    }
                }
            }
        };
        let keep_registered = async {
            loop {
                while other_leader.leads() {
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
                let outcome = self.register(&client, &publish).await;
                if let Err(error) = &outcome {
                    tracing::warn!("could not register the sysctl webhook, and will retry: {error:#}");
                }
                tokio::time::sleep(if outcome.is_ok() { REFRESH } else { RETRY }).await;
            }
        };
        tokio::join!(serve, keep_registered);
    }

    async fn register(&self, client: &Client, publish: &watch::Sender<Option<TlsAcceptor>>) -> Result<()> {
        let namespace = client.default_namespace();
        let (host, mut target) = match &self.route {
            Route::Service(name) => (
                format!("{name}.{namespace}.svc"),
                json!({"service": {"name": name, "namespace": namespace, "port": 443}}),
            ),
            Route::Url(url) => {
                (url.host().unwrap_or_default().trim_matches(['[', ']']).to_owned(), json!({"url": url.to_string()}))
            }
            Route::Loopback => {
                ("127.0.0.1".to_owned(), json!({"url": format!("https://{}/", self.listener.local_addr()?)}))
            }
        };
        let certificate = certificate::ensure(client, &host).await?;
        publish.send_replace(Some(certificate.acceptor));
        target["caBundle"] = json!(ByteString(certificate.bundle));
        let api = Api::<MutatingWebhookConfiguration>::all(client.clone());
        let stored = json!(timed(api.get_opt(CONFIGURATION)).await?);
        let wanted = configuration(target);
        if ["clientConfig", "matchConditions", "failurePolicy"]
            .iter()
            .any(|field| stored["webhooks"][0][field] != wanted["webhooks"][0][field])
        {
            timed(api.patch(CONFIGURATION, &PatchParams::apply("tenon").force(), &Patch::Apply(wanted))).await?;
            tracing::info!("registered the sysctl webhook");
        }
        Ok(())
    }
}

fn configuration(target: Value) -> Value {
    let has_sysctls = "has(object.spec.securityContext) && has(object.spec.securityContext.sysctls) && size(object.spec.securityContext.sysctls) > 0";
    json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "MutatingWebhookConfiguration",
        "metadata": {"name": CONFIGURATION},
        "webhooks": [{
            "name": "sysctls.tenon.sh",
            "admissionReviewVersions": ["v1"],
            "clientConfig": target,
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}],
            "matchConditions": [{"name": "has-sysctls", "expression": has_sysctls}],
            "failurePolicy": "Ignore",
            "reinvocationPolicy": "IfNeeded",
            "sideEffects": "None",
            "timeoutSeconds": 5,
        }],
    })
}

async fn converse(
    stream: TcpStream,
    acceptor: TlsAcceptor,
    cache: Arc<Cache>,
    other_leader: OtherLeader,
) -> Result<()> {
    let service = hyper::service::service_fn(|request| respond(request, &cache, &other_leader));
    let stream = tokio::time::timeout(REFRESH, acceptor.accept(stream)).await??;
    let mut connection =
        std::pin::pin!(hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    if tokio::time::timeout(CONNECTION_LIFETIME, connection.as_mut()).await.is_err() {
        connection.as_mut().graceful_shutdown();
        tokio::time::timeout(REFRESH, connection).await??;
    }
    Ok(())
}

async fn respond(
    request: Request<Incoming>,
    cache: &Cache,
    other_leader: &OtherLeader,
) -> Result<Response<Full<Bytes>>> {
    let body = Limited::new(request.into_body(), LARGEST_REVIEW).collect().await.map_err(anyhow::Error::from_boxed)?;
    let oldest = cache.read(|cluster| {
        cluster.nodes.values().filter_map(|node| node.kubelet_minor).chain(cluster.minor_version).min()
    });
    let review = serde_json::from_slice(&body.to_bytes())?;
    let answer = if other_leader.leads() { review::allow(&review) } else { review::answer(&review, oldest) };
    Ok(Response::builder().header("content-type", "application/json").body(answer.to_string().into())?)
}
