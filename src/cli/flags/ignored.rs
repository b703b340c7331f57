//! Karpenter's settings that Tenon does not honour. They are accepted, so that an existing
//! Deployment starts, and each one that is set is named in the log.

use clap::{Arg, ArgAction, ArgMatches, Command};

/// The ones that are set.
pub struct IgnoredFlags(pub Vec<&'static str>);

const IGNORED: &[(&str, &str)] = &[
    ("cpu-requests", "CPU_REQUESTS"),
    ("disable-cluster-state-observability", "DISABLE_CLUSTER_STATE_OBSERVABILITY"),
    ("disable-controller-warmup", "DISABLE_CONTROLLER_WARMUP"),
    ("enable-profiling", "ENABLE_PROFILING"),
    ("karpenter-service", "KARPENTER_SERVICE"),
    ("kube-client-burst", "KUBE_CLIENT_BURST"),
    ("kube-client-qps", "KUBE_CLIENT_QPS"),
    ("log-error-output-paths", "LOG_ERROR_OUTPUT_PATHS"),
    ("log-output-paths", "LOG_OUTPUT_PATHS"),
    ("memory-limit", "MEMORY_LIMIT"),
];

impl clap::Args for IgnoredFlags {
    fn augment_args(command: Command) -> Command {
        command.args(IGNORED.iter().map(|&(flag, variable)| {
            Arg::new(flag)
                .long(flag)
                .env(variable)
                .hide(true)
                .action(ArgAction::Set)
                .num_args(0..=1)
                .default_missing_value("true")
                .allow_negative_numbers(true)
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for IgnoredFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let is_set = |flag: &&str| matches.get_one::<String>(flag).is_some_and(|value| !value.is_empty());
        Ok(Self(IGNORED.iter().map(|(flag, _)| *flag).filter(is_set).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|parsed| *self = parsed)
    }
}
