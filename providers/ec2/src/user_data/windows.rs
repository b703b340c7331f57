//! Windows' form of user data, one PowerShell block: written, and read back.

use tenon_provider::labels;

use super::{ClusterInfo, Joining, NodeSettings, UserDataError, bootstrap};

const OPEN: &str = "<powershell>";
const CLOSE: &str = "</powershell>";
const CALL: &str = r#"& "$env:ProgramFiles\Amazon\EKS\Start-EKSBootstrap.ps1""#;

/// The class's own script, which may have the tags already.
fn unwrapped(own: &str) -> &str {
    let own = own.trim_start_matches('\u{feff}').trim();
    own.strip_prefix(OPEN).and_then(|rest| rest.strip_suffix(CLOSE)).unwrap_or(own)
}

pub fn validate(own: &str) -> Result<(), UserDataError> {
    match unwrapped(own).to_lowercase().contains(CLOSE) {
        true => Err(UserDataError::malformed(format!("{CLOSE} would end the script before the node has joined"))),
        false => Ok(()),
    }
}

pub fn document(cluster: &ClusterInfo, own: &str, joining: &Joining) -> Result<String, UserDataError> {
    validate(own)?;
    let flags = bootstrap::kubelet_flags(joining, &[])?;
    let arguments = [
        ("EKSClusterName", Some(&cluster.name)),
        ("APIServerEndpoint", Some(&cluster.api_server_endpoint)),
        ("Base64ClusterCA", Some(&cluster.certificate_authority)),
        ("KubeletExtraArgs", Some(&flags)),
        ("DNSClusterIP", joining.kubelet.cluster_dns.first()),
    ];
    let mut call = CALL.to_owned();
    for (name, value) in arguments.into_iter().filter_map(|(name, value)| Some((name, value?))) {
        // PowerShell also ends a string at a typographic quote, and EC2Launch ends the script at its tag.
        if !value.chars().all(|c| c == ' ' || (c.is_ascii_graphic() && c != '\'')) || value.contains("</") {
            return Err(UserDataError::Malformed(format!("{value:?} cannot be passed as -{name}")));
        }
        call += &format!(" -{name} '{value}'");
    }
    Ok(format!("{OPEN}\n{}\n{call} 3>&1 4>&1 5>&1 6>&1\n{CLOSE}\n", unwrapped(own)))
}

/// `None` for the user data of another system.
pub fn read(text: &str) -> Option<Result<NodeSettings, UserDataError>> {
    let call = text.strip_prefix(OPEN)?.lines().rev().find_map(|line| line.strip_prefix(CALL))?;
    let words: Vec<&str> = call.split('\'').collect();
    let argument = |name: &str| words.chunks_exact(2).find(|pair| pair[0].trim() == name).map_or("", |pair| pair[1]);
    let cluster = ClusterInfo {
        name: argument("-EKSClusterName").to_owned(),
        api_server_endpoint: argument("-APIServerEndpoint").to_owned(),
        certificate_authority: argument("-Base64ClusterCA").to_owned(),
        cidr: String::new(),
    };
    let mut settings = NodeSettings { cluster, ..Default::default() };
    settings.labels.insert(labels::OS.to_owned(), "windows".to_owned());
    Some(bootstrap::read_flags(argument("-KubeletExtraArgs"), &mut settings).map(|()| settings))
}
