//! The flags of the AWS provider.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tenon_ec2::{Ec2Provider, Estimates};
use tenon_model::Features;

use super::features::{Truth, parse_truth};
use super::options::{CatalogArgs, KubeArgs, parse_duration};

#[derive(clap::Args)]
pub struct AwsArgs {
    /// The EKS cluster's name
    #[arg(long, env = "CLUSTER_NAME", value_name = "NAME")]
    cluster_name: Option<String>,
    /// The URL at which nodes reach the API server [default: ask EKS]
    #[arg(long, env = "CLUSTER_ENDPOINT", value_name = "URL")]
    cluster_endpoint: Option<String>,
    /// The API server's certificate authority, in base64 [default: ask EKS]
    #[arg(long, env = "CLUSTER_CA_BUNDLE", hide_env_values = true, value_name = "BASE64")]
    cluster_ca_bundle: Option<String>,
    /// The range of Service addresses, such as 10.100.0.0/16 [default: ask EKS]
    #[arg(long, env = "CLUSTER_CIDR", value_name = "CIDR")]
    cluster_cidr: Option<String>,
    /// The SQS queue that EventBridge sends interruptions to
    #[arg(long, env = "INTERRUPTION_QUEUE", value_name = "NAME")]
    interruption_queue: Option<String>,
    /// How often a class's images are looked up again
    #[arg(long, env = "AMI_REFRESH_INTERVAL", default_value = "1m", value_parser = parse_interval, value_name = "DURATION")]
    ami_refresh_interval: Duration,
    /// The same for its subnets and all else, if it is the shorter of the two
    #[arg(long, env = "SUBNET_REFRESH_INTERVAL", default_value = "1m", value_parser = parse_interval, value_name = "DURATION")]
    subnet_refresh_interval: Duration,
    /// How often spot prices are read. Types and on-demand prices are read a twelfth as often
    #[arg(long, env = "TENON_PRICE_REFRESH_INTERVAL", default_value = "1h", value_parser = parse_interval, value_name = "DURATION")]
    price_refresh_interval: Duration,
    /// How often EC2 is asked for failed status checks and scheduled events
    #[arg(long, env = "TENON_STATUS_POLL_INTERVAL", default_value = "1m", value_parser = parse_interval, value_name = "DURATION")]
    status_poll_interval: Duration,
    /// How long a launch template may go unused before it is deleted
    #[arg(long, env = "TENON_TEMPLATE_LIFETIME", default_value = "10m", value_parser = parse_interval, value_name = "DURATION")]
    template_lifetime: Duration,
    /// Do not ask EC2 whether it would take each class's launches
    #[arg(long, env = "DISABLE_DRY_RUN", default_value = "false", num_args = 0..=1, default_missing_value = "true", value_parser = parse_truth, action = clap::ArgAction::Set, value_name = "BOOL")]
    disable_dry_run: Truth,
    /// Ask EKS for the Kubernetes version, rather than the API server
    #[arg(long, env = "EKS_CONTROL_PLANE", default_value = "false", num_args = 0..=1, default_missing_value = "true", value_parser = parse_truth, action = clap::ArgAction::Set, value_name = "BOOL")]
    eks_control_plane: Truth,
    /// Launch and disrupt nothing in a zone that the cluster is shifted away from
    #[arg(long, env = "ENABLE_ZONAL_SHIFT", default_value = "false", num_args = 0..=1, default_missing_value = "true", value_parser = parse_truth, action = clap::ArgAction::Set, value_name = "BOOL")]
    enable_zonal_shift: Truth,
    /// NodeClassCEL=true allows expressions in a class's kubelet settings
    #[arg(long, env = "AWS_FEATURE_GATES", default_value = "", hide_default_value = true, num_args = 0..=1, default_missing_value = "", value_name = "GATES")]
    aws_feature_gates: String,
    #[command(flatten)]
    account: AccountArgs,
}

#[derive(clap::Args)]
pub struct AccountArgs {
    /// Do not call the Pricing API: on-demand prices are then estimates
    #[arg(long, env = "ISOLATED_VPC", default_value = "false", default_missing_value = "true", num_args = 0..=1,
          action = clap::ArgAction::Set, value_parser = clap::builder::FalseyValueParser::new(), value_name = "BOOL")]
    pub isolated_vpc: bool,
    /// How long to wait for an answer from AWS before asking again
    #[arg(long, env = "TENON_AWS_TIMEOUT", default_value = "30s", value_parser = parse_interval, value_name = "DURATION")]
    pub aws_timeout: Duration,
}

fn parse_interval(text: &str) -> Result<Duration, String> {
    let interval = parse_duration(text)?;
    if interval < Duration::from_secs(1) { Err(format!("{text:?} is less than a second")) } else { Ok(interval) }
}

#[cfg(feature = "aws")]
pub async fn provider(
    args: &AwsArgs,
    catalog: &CatalogArgs,
    estimates: Estimates,
    gates: Features,
    kube: &KubeArgs,
) -> Result<Arc<Ec2Provider>> {
    use anyhow::Context;
    use tenon_aws::{Account, AwsProvider, Cluster, ClusterFlags, Options};

    // A chart passes an unset value as an empty variable.
    let given = |value: &Option<String>| value.clone().filter(|value| !value.is_empty());
    let flags = ClusterFlags {
        name: given(&args.cluster_name).context("--provider aws needs --cluster-name")?,
        endpoint: given(&args.cluster_endpoint),
        certificate_authority: given(&args.cluster_ca_bundle),
        cidr: given(&args.cluster_cidr),
    };
    let options = Options {
        catalog: catalog.catalog.as_ref().map(|_| catalog.load()).transpose()?,
        estimates,
        interruption_queue: given(&args.interruption_queue),
        isolated_vpc: args.account.isolated_vpc,
        class_refresh: args.ami_refresh_interval.min(args.subnet_refresh_interval),
        price_refresh: args.price_refresh_interval,
        status_poll: args.status_poll_interval,
        template_lifetime: args.template_lifetime,
    };
    let mut features = tenon_aws::Features::default();
    features.reserved_capacity = !gates.without_reservations;
    features.dry_run = args.disable_dry_run != Some(true);
    features.eks_control_plane = args.eks_control_plane == Some(true);
    features.zonal_shift = args.enable_zonal_shift == Some(true);
    features.image_refresh = args.ami_refresh_interval;
    for (gate, is_on) in super::features::gates(&args.aws_feature_gates, "--aws-feature-gates") {
        match gate {
            "NodeClassCEL" => features.kubelet_expressions = is_on,
            _ if is_on => tracing::warn!("Karpenter's AWS feature gate {gate} is accepted, and has no effect"),
            _ => {}
        }
    }
    let config = kube.config().await?;
    let authority = config.root_cert.as_deref().map(tenon_aws::authority_bundle);
    let account = Account::from_env(args.account.aws_timeout).await?;
    let cluster = Cluster::discover_trusting(&account, config.try_into()?, flags, authority).await?;
    Ok(Arc::new(AwsProvider::new(account, cluster, options)?.with_features(features).await?))
}

#[cfg(not(feature = "aws"))]
pub async fn provider(
    _: &AwsArgs,
    _: &CatalogArgs,
    _: Estimates,
    _: Features,
    _: &KubeArgs,
) -> Result<Arc<Ec2Provider>> {
    anyhow::bail!(NOT_BUILT)
}

#[cfg(not(feature = "aws"))]
pub const NOT_BUILT: &str = "this build has no AWS provider: build it with `cargo build --release --features aws`";
