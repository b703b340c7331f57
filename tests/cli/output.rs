use crate::fixtures::*;
use crate::{tenon, tenon_with};

#[test]
fn the_table_has_bars_and_colour_only_where_it_is_wanted() {
    let manifests =
        list(&[class(), pool_of(&[M]), daemon_set("cni", "800m"), with_memory(deployment("web", 2, "2"), "8Gi")]);
    let files = [("in.json", manifests.as_bytes())];
    let plan = |variables| tenon_with(&files, &["plan", "-f", "in.json", "--catalog", CATALOG], variables).stdout;
    let expected = "\
POOL      TYPE   CAPACITY    NODES   PODS               CPU            MEMORY   PER HOUR
default   f1.m   on-demand       2      2   ▒▒█████···  70%   █████·····  50%    $4.0000
▒ daemons  █ workloads  · waste

2 pods on 2 new nodes: $4.0000 an hour, $2920.00 a month.
No plan costs less.
";
    assert_eq!(plan(&[]), expected);
    assert!(plan(&[("CLICOLOR_FORCE", "1")]).contains("\u{1b}[32m█"));
    assert_eq!(plan(&[("CLICOLOR_FORCE", "1"), ("NO_COLOR", "1")]), expected);
}

#[test]
fn completions_know_the_commands_and_flags() {
    for shell in ["bash", "zsh", "fish"] {
        let script = tenon(&[], &["completions", shell]).stdout;
        assert!(script.contains("plan") && script.contains("time-limit"), "{shell}");
    }
}
