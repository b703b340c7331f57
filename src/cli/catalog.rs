//! `tenon catalog`.

use anyhow::Result;

use super::flags::aws::AccountArgs;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Print the account's Savings Plans and Reserved Instances instead, as Discount manifests
    #[arg(long)]
    commitments: bool,
    #[command(flatten)]
    account: AccountArgs,
}

#[cfg(feature = "aws")]
pub async fn run(Args { account: args, commitments }: Args) -> Result<()> {
    let account = tenon_aws::Account::from_env(args.aws_timeout).await?;
    if commitments {
        let items = tenon_aws::discounts(&account).await?;
        eprintln!("note: commitments found: {}. Lower each to this cluster's share before you apply it", items.len());
        return super::print(&format!(
            "{:#}\n",
            serde_json::json!({"apiVersion": "v1", "kind": "List", "items": items})
        ));
    }
    let (csv, estimates) = tenon_aws::regional_csv(&account, args.isolated_vpc).await?;
    if estimates > 0 {
        eprintln!("note: types with no on-demand price from AWS: {estimates}. Their rows have price_is_estimate set");
    }
    super::print(&csv)
}

#[cfg(not(feature = "aws"))]
pub async fn run(_: Args) -> Result<()> {
    anyhow::bail!(super::flags::aws::NOT_BUILT)
}
