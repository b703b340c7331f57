//! The webhook's self-signed certificate, which its replicas share through a Secret.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::jiff::Timestamp;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use rcgen::{CertificateParams, KeyPair};
use serde_json::json;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ServerConfig, crypto};

use crate::requests::timed;

const SECRET: &str = tenon_api::keys::WEBHOOK_SECRET;
const HOST: &str = "tenon.sh/host";
const RENEW_AT: &str = "tenon.sh/renew-at";
/// Each is valid for at least a year longer than it is used.
const USED_FOR: Duration = Duration::from_secs(365 * 86_400);

pub struct Certificate {
    /// In PEM: the present certificate, and the one before it, which other replicas may still be serving.
    pub bundle: Vec<u8>,
    pub tls: Arc<ServerConfig>,
}

/// Replaces a stored one that is missing, unreadable, due, or for another host.
pub async fn ensure(client: &Client, host: &str) -> Result<Certificate> {
    let secrets = Api::<Secret>::default_namespaced(client.clone());
    let stored = timed(secrets.get_opt(SECRET)).await?;
    let is_current = |secret: &&Secret| {
        let renew_at = secret.annotations().get(RENEW_AT).and_then(|text| text.parse::<Timestamp>().ok());
        secret.annotations().get(HOST).is_some_and(|known| known == host) && renew_at > Some(Timestamp::now())
    };
    if let Some(certificate) = stored.as_ref().filter(is_current).and_then(|secret| read(secret).ok()) {
        return Ok(certificate);
    }
    // A plain create would need permission for every Secret. Of two replicas that get here together,
    // the later one wins, and the other follows at its next look.
    let secret = issue(host, stored.as_ref())?;
    read(&timed(secrets.patch(SECRET, &PatchParams::apply("tenon").force(), &Patch::Apply(secret))).await?)
}

fn field<'a>(secret: &'a Secret, name: &str) -> Result<&'a [u8]> {
    Ok(&secret.data.as_ref().and_then(|data| data.get(name)).with_context(|| format!("{SECRET} has no {name}"))?.0)
}

fn read(secret: &Secret) -> Result<Certificate> {
    let chain = vec![CertificateDer::from_pem_slice(field(secret, "tls.crt")?)?];
    let config = ServerConfig::builder_with_provider(Arc::new(crypto::aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, PrivateKeyDer::from_pem_slice(field(secret, "tls.key")?)?)?;
    Ok(Certificate { bundle: field(secret, "ca.crt")?.to_vec(), tls: Arc::new(config) })
}

fn issue(host: &str, old: Option<&Secret>) -> Result<Secret> {
    let mut params = CertificateParams::new([host.to_owned()])?;
    let year = jiff::Timestamp::now().to_zoned_datetime(jiff::tz::TimeZone::UTC).year();
    params.not_after = rcgen::date_time_ymd(i32::from(year) + 3, 1, 1);
    params.distinguished_name.push(rcgen::DnType::CommonName, format!("tenon-webhook-{}", fastrand::u32(..)));
    let key = KeyPair::generate()?;
    let certificate = params.self_signed(&key)?.pem();
    let previous = old.filter(|old| read(old).is_ok()).and_then(|old| field(old, "tls.crt").ok()).unwrap_or_default();
    Ok(serde_json::from_value(json!({
        "metadata": {
            "name": SECRET,
            "resourceVersion": old.and_then(ResourceExt::resource_version),
            "annotations": {HOST: host, RENEW_AT: Timestamp::now() + USED_FOR},
        },
        "data": {
            "tls.crt": ByteString(certificate.clone().into()),
            "tls.key": ByteString(key.serialize_pem().into()),
            "ca.crt": ByteString([certificate.as_bytes(), previous].concat()),
        },
    }))?)
}
