//! The admission webhook that steers pods with unsafe sysctls.
//!
//! The scheduler does not look at sysctls, so such a pod is never unschedulable: it is bound,
//! rejected and replaced, without pause. Admission is the only place to step in.

mod certificate;
pub mod check;
mod registration;
mod review;

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use axum::extract::{DefaultBodyLimit, FromRequest, Request, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use kube::Client;
use kube::core::DynamicObject;
use kube::core::admission::AdmissionReview;
use serde_json::Value;
use tenon_cluster::Cache;
use tokio::net::TcpListener;

use crate::leader::OtherLeader;
use crate::server;
pub use registration::Route;

const REFRESH: Duration = Duration::from_secs(30);
const RETRY: Duration = Duration::from_secs(2);
/// Above the largest object that the API server takes.
const LARGEST_REVIEW: usize = 8 << 20;

pub struct Webhook {
    listener: TcpListener,
    address: SocketAddr,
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
        Ok(Self { address: listener.local_addr()?, listener, route })
    }

    /// Serves for ever. It decides nothing, so a standby may run it too. It steers no pod while another
    /// controller leads, which would give no node the label that the pod then needs.
    pub async fn run(self, client: Client, cache: Arc<Cache>, other_leader: OtherLeader) {
        let Self { listener, address, route } = self;
        let registered = async || {
            let mut has_warned = false;
            loop {
                while other_leader.leads() {
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
                match registration::register(&client, &route, address).await {
                    Ok(Some(tls)) => return tls,
                    Ok(None) => {
                        if !std::mem::replace(&mut has_warned, true) {
                            tracing::warn!(
                                "leaving the sysctl webhook as it is: it leads to another controller. --webhook-url takes it over"
                            );
                        }
                        tokio::time::sleep(REFRESH).await;
                    }
                    Err(error) => {
                        tracing::warn!("could not register the sysctl webhook, and will retry: {error:#}");
                        tokio::time::sleep(RETRY).await;
                    }
                }
            }
        };
        let tls = RustlsConfig::from_config(registered().await);
        let keep_registered = async {
            loop {
                tokio::time::sleep(REFRESH).await;
                tls.reload_from_config(registered().await);
            }
        };
        let routes = Router::new()
            .fallback(post(respond))
            .layer(DefaultBodyLimit::max(LARGEST_REVIEW))
            .with_state((cache, other_leader.clone()));
        let serve = server::on(listener).acceptor(RustlsAcceptor::new(tls.clone())).serve(routes.into_make_service());
        tokio::select! {
            Err(error) = serve => tracing::error!("the sysctl webhook is no longer served: {error}"),
            () = keep_registered => {}
        }
    }
}

async fn respond(
    State((cache, other_leader)): State<(Arc<Cache>, OtherLeader)>,
    request: Request,
) -> Result<Json<AdmissionReview<DynamicObject>>, Response> {
    let body = tokio::time::timeout(server::PATIENCE, Json::<Value>::from_request(request, &())).await;
    let Json(review) =
        body.map_err(|_| StatusCode::REQUEST_TIMEOUT.into_response())?.map_err(IntoResponse::into_response)?;
    let oldest = cache.read(|cluster| {
        cluster.nodes.values().filter_map(|node| node.kubelet_minor).chain(cluster.minor_version).min()
    });
    let answer = review::answer(review, |pod| review::steered(pod, oldest).filter(|_| !other_leader.leads()));
    answer.map(Json).map_err(|error| (StatusCode::BAD_REQUEST, format!("{error:#}")).into_response())
}
