//! Tables of load.

use std::time::Duration;

use tenon::cluster::files::{self, Source};
use tenon::planner::{Config, Options};
use tenon_ec2::Catalog;
use tenon_replay::Delays;
use tenon_replay::load::Load;

use crate::fixtures::*;
use crate::{fuzz, mutate};

const TABLE: &str = "name,start_s,end_s,cpu_milli,memory_mib,gpus,replicas,spread,version,job
web,0,300,500,1024,0,3,required,,
web,60,200,500,1024,0,2,required,1,
report,30,90,2000,512,0,,,,yes
,100,120,250,64,1,1,preferred,,
";
/// A larger load would only test the machine's speed.
const MOST_REPLAYED: u32 = 40;

#[test]
fn a_table_that_is_accepted_can_be_replayed() {
    let catalog = Catalog::parse(include_str!("../fixtures/catalog.csv")).unwrap();
    let manifests = [Source { name: "pool".into(), text: list(&[class(), pool("default")]) }];
    let config = Config::new(Options::DEFAULT.greedy());
    let samples = [TABLE.to_owned(), TABLE.replace(',', ";")];
    fuzz(
        1,
        |rng| mutate::text(rng, &samples),
        |text| {
            let Ok(mut load) = Load::parse(text) else { return false };
            assert!(load.changes.is_sorted_by_key(|change| change.at));
            assert!(load.changes.iter().all(|change| change.at < load.length && change.app < load.apps.len()));
            load.changes.iter_mut().for_each(|change| change.replicas = change.replicas.min(MOST_REPLAYED));
            let cluster = files::load(&manifests, &catalog, Default::default()).cluster;
            let delays = Delays { boot: Duration::from_secs(10), pod_start: Duration::from_secs(1) };
            let figures = tenon_replay::replay(cluster, &load, &config, delays).unwrap();
            assert!(figures.mean_price_per_hour.is_finite() && figures.mean_price_per_hour >= 0.0);
            true
        },
    );
}
