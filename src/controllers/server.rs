//! How both HTTP servers treat their connections.

use std::net::SocketAddr;
use std::time::Duration;

use axum_server::Server;
use hyper_util::rt::TokioTimer;
use tokio::net::TcpListener;

/// How long a client may take over each part of a request, or stay idle between requests.
pub const PATIENCE: Duration = Duration::from_secs(30);

pub fn on(listener: TcpListener) -> Server<SocketAddr> {
    let mut server = Server::from_listener(listener).http1_only();
    server.http_builder().http1().timer(TokioTimer::new()).header_read_timeout(PATIENCE);
    server
}
