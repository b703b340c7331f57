//! The sandbox's certificates, tokens and kubeconfigs, made afresh at each start.

use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, Result};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::json;

/// The first address of the Service range, by which pods reach the API server.
pub const KUBERNETES_SERVICE: &str = "10.100.0.1";

/// Kubeconfig name, user and groups. The components get their real identities, so RBAC applies.
const USERS: [(&str, &str, &str); 5] = [
    ("admin", "admin", "system:masters"),
    ("kube-scheduler", "system:kube-scheduler", "system:authenticated"),
    ("kube-controller-manager", "system:kube-controller-manager", "system:authenticated"),
    ("tenon", "system:serviceaccount:kube-system:tenon", "system:serviceaccounts"),
    // For a real kubelet on this machine.
    ("node", "system:node:local", "system:nodes"),
];

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub fn in_base64(&self) -> String {
        STANDARD.encode(self.0.pem())
    }

    /// A client certificate and its key, in one PEM text.
    pub fn identity(&self, user: &str, group: &str) -> Result<String> {
        let (mut params, key) = (CertificateParams::default(), KeyPair::generate()?);
        params.distinguished_name.push(DnType::CommonName, user);
        params.distinguished_name.push(DnType::OrganizationName, group);
        Ok(params.signed_by(&key, &self.0)?.pem() + &key.serialize_pem())
    }
}

/// Writes the files into `dir`.
pub fn generate(dir: &Path, server: &str) -> Result<Authority> {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, "tenon-sandbox");
    let authority = CertifiedIssuer::self_signed(params, KeyPair::generate()?)?;
    let serving_key = KeyPair::generate()?;
    let serving = CertificateParams::new(["127.0.0.1", "localhost", KUBERNETES_SERVICE].map(str::to_owned))?
        .signed_by(&serving_key, &authority)?;
    let signing_key = KeyPair::generate()?;
    write_private(&dir.join("ca.crt"), &authority.pem())?;
    write_private(&dir.join("serving.crt"), &serving.pem())?;
    write_private(&dir.join("serving.key"), &serving_key.serialize_pem())?;
    write_private(&dir.join("service-accounts.key"), &signing_key.serialize_pem())?;
    write_private(&dir.join("service-accounts.pub"), &signing_key.public_key_pem())?;

    let authority = Authority(authority);
    write_private(&dir.join("kubelet-client.pem"), &authority.identity("kube-apiserver", "system:masters")?)?;
    let mut tokens = String::new();
    for (name, user, group) in USERS {
        // A fresh private key is the secure random source that is already at hand.
        let token = URL_SAFE_NO_PAD.encode(KeyPair::generate()?.serialize_der());
        tokens += &format!("{token},{user},{name},{group}\n");
        let namespace = if name == "admin" { "default" } else { "kube-system" };
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "sandbox", "cluster": {"server": server, "certificate-authority-data": authority.in_base64()}}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": name, "namespace": namespace}}],
            "current-context": "sandbox",
        });
        write_private(&dir.join(format!("{name}.kubeconfig")), &format!("{kubeconfig:#}\n"))?;
    }
    write_private(&dir.join("tokens.csv"), &tokens)?;
    Ok(authority)
}

fn write_private(path: &Path, contents: &str) -> Result<()> {
    let file = std::fs::File::options().write(true).create(true).truncate(true).mode(0o600).open(path);
    file.and_then(|mut file| file.write_all(contents.as_bytes())).with_context(|| format!("writing {}", path.display()))
}
