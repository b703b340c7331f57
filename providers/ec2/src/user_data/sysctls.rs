//! Finds the unsafe sysctls that a class's own user data allows.

use tenon_provider::sysctl;

use super::mime;
use crate::node_class::EC2NodeClassSpec;

/// Users set these in NodeConfig, flags, TOML and scripts that edit the kubelet's file. In all of
/// them the patterns follow the setting's name, so that is what this looks for.
pub fn allowed_sysctls(class: &EC2NodeClassSpec) -> Vec<String> {
    let own = class.user_data.as_deref().unwrap_or_default();
    let listed = class.kubelet.as_ref().and_then(|kubelet| kubelet.others().remove("allowedUnsafeSysctls"));
    let listed = listed.iter().filter_map(|list| list.as_array()).flatten();
    let mut patterns: Vec<String> = listed.filter_map(|item| sysctl::check_pattern(item.as_str()?).ok()).collect();
    let texts = mime::split(own).map(|parts| parts.into_iter().map(|part| part.text).collect());

    for text in texts.unwrap_or_else(|_| vec![own.to_owned()]) {
        let lines = text.lines().map(|line| line.split(" #").next().unwrap_or_default());
        let words = lines
            .filter(|line| !line.trim_start().starts_with('#'))
            .flat_map(|line| line.split(|c: char| !c.is_ascii_alphanumeric() && !"-_./*".contains(c)));
        let mut is_in_list = false;
        for word in words.filter(|word| !word.trim_matches('-').is_empty()) {
            match sysctl::check_pattern(word) {
                Ok(pattern) if is_in_list => patterns.push(pattern),
                _ => is_in_list = word.replace('-', "").to_lowercase().ends_with("allowedunsafesysctls"),
            }
        }
    }
    patterns
}
