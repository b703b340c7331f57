//! The flags for gates and the sysctl webhook.

use std::time::Duration;

use anyhow::{Result, bail};
use http::Uri;
use tenon_controllers::webhook::{Route, Webhook};

use super::options::parse_duration;

#[derive(clap::Args)]
pub struct GateArgs {
    /// How long a node has from joining to passing its gates before it is replaced
    #[arg(long, env = "TENON_INITIALIZATION_TIMEOUT", default_value = "15m", value_parser = parse_duration, value_name = "DURATION")]
    pub initialization_timeout: Duration,
    /// How long the scheduler may refuse a pod the room that Tenon sees, before another node is found for it
    #[arg(long, env = "TENON_BINDING_TIMEOUT", default_value = "5m", value_parser = parse_duration, value_name = "DURATION")]
    pub binding_timeout: Duration,
    /// How long a kubelet may leave its lease unrenewed before its node is held
    #[arg(long, env = "TENON_LEASE_TIMEOUT", default_value = "20s", value_parser = parse_duration, value_name = "DURATION")]
    pub lease_timeout: Duration,
    /// How long pods wait for a node that is held after a reboot before capacity is found elsewhere
    #[arg(long, env = "TENON_BRIEF_HOLD", default_value = "2m", value_parser = parse_duration, value_name = "DURATION")]
    pub brief_hold: Duration,
    /// The image of headroom placeholders, and of probes that name no other
    #[arg(long, env = "TENON_PAUSE_IMAGE", default_value = "registry.k8s.io/pause:3.10", value_name = "IMAGE")]
    pub pause_image: String,
    /// The sysctl webhook's port; 0 turns it off [default: a free one if the API server is on loopback, or else off]
    #[arg(long, env = "TENON_WEBHOOK_PORT", value_name = "PORT")]
    webhook_port: Option<u16>,
    /// The Service, in the controller's namespace, whose port 443 leads to the webhook
    #[arg(long, env = "TENON_WEBHOOK_SERVICE", value_name = "NAME")]
    webhook_service: Option<String>,
    /// The URL at which the API server reaches the webhook, in place of a Service
    #[arg(long, env = "TENON_WEBHOOK_URL", value_name = "URL")]
    webhook_url: Option<Uri>,
}

impl GateArgs {
    pub async fn webhook(&self, api_server: &Uri) -> Result<Option<Webhook>> {
        let is_local = api_server.host() == Some("127.0.0.1");
        let route = self.webhook_url.clone().map(Route::Url).or(self.webhook_service.clone().map(Route::Service));
        let (port, route) = match (self.webhook_port, route) {
            (Some(0), _) => return Ok(None),
            (Some(port), Some(route)) => (port, route),
            (port, None) if is_local => (port.unwrap_or(0), Route::Loopback),
            (None, None) => {
                tracing::warn!("pods with unsafe sysctls are not steered: set --webhook-port and --webhook-service");
                return Ok(None);
            }
            _ => bail!("--webhook-port and one of --webhook-service and --webhook-url come together"),
        };
        Webhook::bind(port, route).await.map(Some)
    }
}
