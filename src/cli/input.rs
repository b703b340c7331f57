//! The cluster that a command is asked about: the current one, one made of files, or the files over the current one.

use std::path::PathBuf;

use anyhow::Result;
use tenon_ec2::Catalog;
use tenon_manifests::{self as manifests, Loaded};

use super::flags::options::{CatalogArgs, KubeArgs, PlannerArgs};
use super::progress::Progress;
use super::{block_on, live};

#[derive(clap::Args)]
pub struct InputArgs {
    /// A manifest, a directory of them, or - for standard input [default: read the current cluster]
    #[arg(short = 'f', long = "filename", value_name = "FILE|DIR|-", value_hint = clap::ValueHint::AnyPath)]
    files: Vec<PathBuf>,
    /// Lay the files over the current cluster, to see what applying them would do. Nothing is written
    #[arg(long)]
    cluster: bool,
    #[command(flatten)]
    catalog: CatalogArgs,
    #[command(flatten)]
    pub planner: PlannerArgs,
    #[command(flatten)]
    kube: KubeArgs,
}

pub struct Input {
    pub loaded: Loaded,
    pub catalog: Catalog,
    /// Set where the prices are estimates.
    pub notice: Option<&'static str>,
}

impl InputArgs {
    /// Whether the files are edits to a cluster that is running.
    pub fn is_edit(&self) -> bool {
        self.cluster && !self.files.is_empty()
    }

    /// Prints the mistakes in the files.
    pub fn read(&self) -> Result<Input> {
        let (sources, estimates) = (manifests::read_sources(&self.files)?, self.planner.estimates());
        let (mut loaded, catalog, notice) = match self.cluster || sources.is_empty() {
            true => block_on(async {
                let _progress = Progress::of("Reading the cluster");
                let (catalog, notice) = live::catalog(&self.catalog, &self.kube).await?;
                let (_, cluster) = live::read(&self.kube).await?;
                Ok((manifests::load_over(cluster, &sources, &catalog, estimates), catalog, notice))
            })?,
            false => {
                let (_progress, catalog) = (Progress::of("Reading the files"), self.catalog.load()?);
                (manifests::load(&sources, &catalog, estimates), catalog, self.catalog.notice())
            }
        };
        live::heed_controller(&mut loaded.cluster);
        loaded.errors.iter().for_each(|error| super::print_aside("error", &error.to_string()));
        Ok(Input { loaded, catalog, notice })
    }
}
