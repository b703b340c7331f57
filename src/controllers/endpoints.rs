//! Serves the probes and the metrics over HTTP.

use std::convert::Infallible;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use prometheus_client::encoding::prometheus_text;
use tokio::net::TcpListener;

use crate::metrics::Metrics;

#[derive(Clone, Copy, Debug)]
pub struct Ports {
    /// `None` is every address.
    pub address: Option<IpAddr>,
    /// `None` is the usual port if that is free, and otherwise any.
    pub metrics: Option<u16>,
    pub health: Option<u16>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Endpoint {
    Metrics,
    Health,
}

/// Binds both ports. The future serves them for ever.
pub async fn listen(ports: Ports, metrics: Arc<Metrics>) -> Result<impl Future<Output = ()>> {
    let for_metrics = bind(ports.address, ports.metrics, 8080).await.context("listening on --metrics-port")?;
    let for_health = bind(ports.address, ports.health, 8081).await.context("listening on --health-probe-port")?;
    tracing::info!(metrics = %for_metrics.local_addr()?, health = %for_health.local_addr()?, "listening");
    Ok(async move {
        tokio::join!(serve(for_metrics, Endpoint::Metrics, &metrics), serve(for_health, Endpoint::Health, &metrics));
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
        Err(_) if port.is_none() => on(0).await,
        bound => bound,
    }
}

async fn serve(listener: TcpListener, endpoint: Endpoint, metrics: &Arc<Metrics>) {
    loop {
        let stream = match listener.accept().await {
            Ok((stream, _)) => stream,
            Err(error) => {
                tracing::warn!("could not accept a connection: {error}");
                tokio::time::sleep(Duration::from_secs(1)).await;
                continue;
            }
        };
        let metrics = metrics.clone();
        let service = service_fn(move |request| respond(request, endpoint, metrics.clone()));
        // The timer lets hyper drop a client that never finishes its request.
        tokio::spawn(http1::Builder::new().timer(TokioTimer::new()).serve_connection(TokioIo::new(stream), service));
    }
}

async fn respond(
    request: Request<Incoming>,
    endpoint: Endpoint,
    metrics: Arc<Metrics>,
) -> Result<Response<Full<Bytes>>, Infallible> {
    let (status, body) = match (endpoint, request.uri().path()) {
        (Endpoint::Health, "/healthz") => (StatusCode::OK, "ok\n".to_owned()),
        (Endpoint::Health, "/readyz") if metrics.is_ready() => (StatusCode::OK, "ok\n".to_owned()),
        (Endpoint::Health, "/readyz") => (StatusCode::SERVICE_UNAVAILABLE, "the caches are not full\n".to_owned()),
        (Endpoint::Metrics, "/metrics") => match tokio::task::spawn_blocking(move || metrics.scrape()).await {
            Ok(Ok(text)) => (StatusCode::OK, text),
            failure => (StatusCode::INTERNAL_SERVER_ERROR, format!("{failure:?}\n")),
        },
        _ => (StatusCode::NOT_FOUND, "not found\n".to_owned()),
    };
    let mut response = Response::new(Full::from(body));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(prometheus_text::CONTENT_TYPE));
    Ok(response)
}
