//! Tells the API server where the webhook is.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Result;
use axum::http::Uri;
use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::MutatingWebhookConfiguration;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client};
use serde_json::{Value, json};
use tokio_rustls::rustls::ServerConfig;

use super::certificate;
use crate::requests::timed;

const LOOPBACK: &str = "127.0.0.1";
const CONFIGURATION: &str = tenon_api::keys::WEBHOOK_CONFIGURATION;

/// How the API server reaches the webhook.
#[derive(Clone, Debug)]
pub enum Route {
    /// Port 443 of this Service, in the controller's namespace.
    Service(String),
    Url(Uri),
    /// A guess that the two share a machine. The API server's address may only be a tunnel's.
    Loopback,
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

/// Returns what to serve with, or `None` if the webhook is left to whoever has it.
pub async fn register(client: &Client, route: &Route, address: SocketAddr) -> Result<Option<Arc<ServerConfig>>> {
    let api = Api::<MutatingWebhookConfiguration>::all(client.clone());
    let stored = json!(timed(api.get_opt(CONFIGURATION)).await?);
    let namespace = client.default_namespace();
    let (host, mut target) = match route {
        Route::Service(name) => {
            (format!("{name}.{namespace}.svc"), json!({"service": {"name": name, "namespace": namespace, "port": 443}}))
        }
        Route::Url(url) => {
            (url.host().unwrap_or_default().trim_matches(['[', ']']).to_owned(), json!({"url": url.to_string()}))
        }
        // This comes before the certificate, which the installed controller shares.
        Route::Loopback if leads_elsewhere(&stored["webhooks"][0]["clientConfig"]) => return Ok(None),
        Route::Loopback => (LOOPBACK.to_owned(), json!({"url": format!("https://{address}/")})),
    };
    let certificate = certificate::ensure(client, &host).await?;
    target["caBundle"] = json!(ByteString(certificate.bundle));
    let wanted = configuration(target);
    let differs = |field: &&str| stored["webhooks"][0][field] != wanted["webhooks"][0][field];
    if ["clientConfig", "matchConditions", "failurePolicy"].iter().any(differs) {
        timed(api.patch(CONFIGURATION, &PatchParams::apply("tenon").force(), &Patch::Apply(wanted))).await?;
        tracing::info!("registered the sysctl webhook");
    }
    Ok(Some(certificate.tls))
}

fn leads_elsewhere(target: &Value) -> bool {
    let url = target["url"].as_str().and_then(|url| url.parse::<Uri>().ok());
    target["service"].is_object() || url.is_some_and(|url| url.host() != Some(LOOPBACK))
}
