//! `tenon catalog`.

use anyhow::Result;

use super::flags::aws::AccountArgs;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    account: AccountArgs,
}

#[cfg(feature = "aws")]
pub async fn run(Args { account: args }: Args) -> Result<()> {
    let account = tenon_aws::Account::from_env(args.aws_timeout).await?;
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
