//! The region's instance types and prices, kept fresh in the background.

mod priced;
mod prices;
mod shapes;
mod windows;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tenon_ec2::catalog::Prices;
use tenon_ec2::{Catalog, Shape};
use tenon_provider::{Guesses, InstanceType, Price, ProviderError};
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;

use crate::account::Account;
use crate::error::FORBIDDEN;
use priced::Priced;
use prices::{DEDICATED, LINUX, SHARED, WINDOWS};
use shapes::Offered;

/// Types and on-demand prices change far less often than spot prices.
const SLOWER: u32 = 12;
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(5 * 60);
/// How long after the start a class waits for real prices before it goes on with estimates.
const PRICE_PATIENCE: Duration = Duration::from_secs(20);

#[derive(Default)]
struct Parts {
    /// `None` until the first request has ended, and `Ok(None)` if the role may not make it.
    shapes: Option<Result<Option<Offered>, ProviderError>>,
    has_tried_on_demand: bool,
    has_tried_spot: bool,
    prices: Prices,
    priced: Option<Arc<Priced>>,
    dedicated: Arc<HashMap<String, Price>>,
    /// `None` until they have been asked for.
    windows: Option<Prices>,
}

pub struct LiveCatalog {
    parts: watch::Receiver<Parts>,
    patient_until: tokio::time::Instant,
    /// `None` for a user's own catalog.
    wants_windows: Option<Arc<Notify>>,
    _refreshers: JoinSet<()>,
}

impl LiveCatalog {
    pub fn fixed(catalog: Catalog) -> Self {
        let parts = Parts { priced: Some(Arc::new(Priced::fixed(catalog))), ..Default::default() };
        Self {
            parts: watch::channel(parts).1,
            patient_until: tokio::time::Instant::now(),
            wants_windows: None,
            _refreshers: JoinSet::new(),
        }
    }

    pub fn follow(account: Arc<Account>, isolated_vpc: bool, interval: Duration) -> Result<Self, ProviderError> {
        let (sender, parts) = watch::channel(Parts::default());
        let refresher = Refresher { account, parts: sender, built_in: built_in()?, isolated_vpc };
        let (mut refreshers, wanted) = (JoinSet::new(), Arc::new(Notify::new()));
        let wants_windows = Some(wanted.clone());
        refreshers.spawn(async move {
            tokio::join!(
                repeat("instance types", interval * SLOWER, || refresher.shapes()),
                repeat("on-demand prices", interval * SLOWER, || refresher.on_demand()),
                repeat("spot prices", interval, || refresher.spot()),
                repeat("dedicated prices", interval * SLOWER, || refresher.dedicated()),
                async {
                    wanted.notified().await;
                    repeat("Windows prices", interval, || refresher.windows()).await
                },
            );
        });
        Ok(Self {
            parts,
            patient_until: tokio::time::Instant::now() + PRICE_PATIENCE,
            wants_windows,
            _refreshers: refreshers,
        })
    }

    pub fn dedicated_prices(&self) -> Arc<HashMap<String, Price>> {
        self.parts.borrow().dedicated.clone()
    }

    pub async fn price_windows(&self, types: &mut [InstanceType], guesses: &mut Guesses) {
        let (Some(wanted), mut parts) = (&self.wants_windows, self.parts.clone()) else { return };
        wanted.notify_one();
        drop(tokio::time::timeout(PRICE_PATIENCE, parts.wait_for(|parts| parts.windows.is_some())).await);
        windows::apply(parts.borrow().windows.as_ref().unwrap_or(&Prices::default()), types, guesses);
    }

    pub async fn current(&self) -> Result<Arc<Priced>, ProviderError> {
        let mut parts = self.parts.clone();
        let tried_prices = parts.wait_for(|parts| parts.has_tried_on_demand && parts.has_tried_spot);
        drop(tokio::time::timeout_at(self.patient_until, tried_prices).await);
        drop(parts.wait_for(|parts| parts.shapes.is_some()).await);
        let parts = parts.borrow();
        match (&parts.priced, &parts.shapes) {
            (Some(priced), _) => Ok(priced.clone()),
            (None, Some(Err(error))) => Err(error.clone()),
            (None, _) => Err(ProviderError::Uncertain("the instance types have not been read".to_owned())),
        }
    }
}

/// A part that fails keeps its last good value.
struct Refresher {
    account: Arc<Account>,
    parts: watch::Sender<Parts>,
    built_in: Catalog,
    isolated_vpc: bool,
}

impl Refresher {
    async fn shapes(&self) -> Result<(), ProviderError> {
        let shapes = shapes::offered(&self.account).await;
        let outcome = shapes.as_ref().map(drop).map_err(|error| error.clone().into());
        self.update(|parts| match shapes {
            Err(_) if parts.priced.is_some() => {}
            // A role that may only launch still gets nodes. EC2 refuses the types that a zone lacks.
            Err(error) if error.code == FORBIDDEN => parts.shapes = Some(Ok(None)),
            shapes => parts.shapes = Some(shapes.map(Some).map_err(Into::into)),
        });
        outcome
    }

    async fn on_demand(&self) -> Result<(), ProviderError> {
        let prices = prices::on_demand(&self.account, self.isolated_vpc, &LINUX, SHARED).await;
        self.update(|parts| {
            parts.has_tried_on_demand = true;
            parts.prices.on_demand.extend(prices.iter().flatten().map(|(name, price)| (name.clone(), *price)));
        });
        prices.map(drop)
    }

    async fn spot(&self) -> Result<(), ProviderError> {
        let prices = prices::spot(&self.account, &LINUX).await;
        self.update(|parts| {
            parts.has_tried_spot = true;
            parts
                .prices
                .spot_by_zone
                .extend(prices.iter().flatten().map(|(name, zones)| (name.clone(), zones.clone())));
        });
        prices.map(drop)
    }

    async fn dedicated(&self) -> Result<(), ProviderError> {
        let prices = prices::on_demand(&self.account, self.isolated_vpc, &LINUX, DEDICATED).await?;
        self.parts.send_modify(|parts| parts.dedicated = Arc::new(prices));
        Ok(())
    }

    async fn windows(&self) -> Result<(), ProviderError> {
        let (on_demand, spot) = tokio::join!(
            prices::on_demand(&self.account, self.isolated_vpc, &WINDOWS, SHARED),
            prices::spot(&self.account, &WINDOWS)
        );
        self.parts.send_modify(|parts| {
            let prices = parts.windows.get_or_insert_default();
            prices.on_demand.extend(on_demand.clone().unwrap_or_default());
            prices.spot_by_zone.extend(spot.clone().unwrap_or_default());
        });
        on_demand.and(spot).map(drop)
    }

    fn update(&self, change: impl FnOnce(&mut Parts)) {
        self.parts.send_modify(|parts| {
            change(parts);
            if let Some(Ok(offered)) = &parts.shapes {
                let has_price_list = self.account.pricing.is_some() && !self.isolated_vpc;
                let shapes = offered.as_ref().map(|offered| offered.shapes.as_slice());
                let mut priced = Priced::live(shapes, &parts.prices, has_price_list, &self.built_in);
                priced.abilities = offered.iter().flat_map(|offered| offered.abilities.clone()).collect();
                parts.priced = Some(Arc::new(priced));
            }
        });
    }
}

async fn repeat<Done>(what: &str, interval: Duration, refresh: impl Fn() -> Done)
where
    Done: Future<Output = Result<(), ProviderError>>,
{
    let mut retry = FIRST_RETRY;
    loop {
        let wait = match refresh().await {
            Ok(()) => {
                retry = FIRST_RETRY;
                interval
            }
            Err(error) => {
                tracing::warn!("could not refresh the {what}, and will retry: {error}");
                retry = (retry * 2).min(LONGEST_RETRY);
                retry.min(interval)
            }
        };
        tokio::time::sleep(wait).await;
    }
}

fn built_in() -> Result<Catalog, ProviderError> {
    Catalog::built_in().map_err(|error| ProviderError::Refused(format!("the built-in catalog: {error}")))
}

/// The region's catalog as CSV, and how many of its on-demand prices are estimates.
pub async fn regional_csv(account: &Account, isolated_vpc: bool) -> Result<(String, usize), ProviderError> {
    let shapes = async { Ok(shapes::offered(account).await?.shapes) };
    let (shapes, on_demand, spot_by_zone) = tokio::try_join!(
        shapes,
        prices::on_demand(account, isolated_vpc, &LINUX, SHARED),
        prices::spot(account, &LINUX)
    )?;
    let prices = Prices { on_demand, spot_by_zone };
    let is_estimate = |shape: &Shape| !prices.on_demand.contains_key(&shape.name);
    let estimates = shapes.iter().filter(|shape| is_estimate(shape)).count();
    Ok((prices.apply(&shapes, &built_in()?).to_csv(is_estimate), estimates))
}
