//! Serves the probes and the metrics over HTTP.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use prometheus_client::encoding::prometheus_text;
use tokio::net::TcpListener;

use crate::metrics::Metrics;
use crate::server;

#[derive(Clone, Copy, Debug)]
pub struct Ports {
    /// `None` is every address.
    pub address: Option<IpAddr>,
    /// `None` is the usual port if that is free, and otherwise any.
    pub metrics: Option<u16>,
    pub health: Option<u16>,
}

/// Binds both ports. The future serves them for ever.
pub async fn listen(ports: Ports, metrics: Arc<Metrics>, watch_timeout: Duration) -> Result<impl Future<Output = ()>> {
    let for_metrics = bind(ports.address, ports.metrics, 8080).await.context("listening on --metrics-port")?;
    let for_health = bind(ports.address, ports.health, 8081).await.context("listening on --health-probe-port")?;
    tracing::info!(metrics = %for_metrics.local_addr()?, health = %for_health.local_addr()?, "listening");
    let scrapes = Router::new().route("/metrics", get(scrape)).with_state(metrics.clone());
    let readiness = async move || match metrics.unreadiness(watch_timeout) {
        None => (StatusCode::OK, "ok\n".to_owned()),
        Some(cause) => (StatusCode::SERVICE_UNAVAILABLE, format!("{cause}\n")),
    };
    let probes = Router::new().route("/healthz", get("ok\n")).route("/readyz", get(readiness));
    let serve = |listener: TcpListener, routes: Router| server::on(listener).serve(routes.into_make_service());
    Ok(async move {
        if let Err(error) = tokio::try_join!(serve(for_metrics, scrapes), serve(for_health, probes)) {
            tracing::error!("the probes and metrics are no longer served: {error}");
        }
    })
}

async fn bind(address: Option<IpAddr>, port: Option<u16>, usual: u16) -> std::io::Result<TcpListener> {
    let on = async |port: u16| match address {
        Some(address) => TcpListener::bind((address, port)).await,
        // IPv6's wildcard takes both families, where the kernel has it.
        None => match TcpListener::bind((Ipv6Addr::UNSPECIFIED, port)).await {
            Err(_) => TcpListener::bind((Ipv4Addr::UNSPECIFIED, port)).await,
            bound => bound,
        },
    };
    match on(port.unwrap_or(usual)).await {
        Err(error) if port.is_none() => {
            tracing::warn!("port {usual} is not available, so a free one is used: {error}");
            on(0).await
        }
        bound => bound,
    }
}

async fn scrape(State(metrics): State<Arc<Metrics>>) -> Response {
    match tokio::task::spawn_blocking(move || metrics.scrape()).await {
        Ok(Ok(text)) => ([(CONTENT_TYPE, prometheus_text::CONTENT_TYPE)], text).into_response(),
        failure => (StatusCode::INTERNAL_SERVER_ERROR, format!("{failure:?}\n")).into_response(),
    }
}
