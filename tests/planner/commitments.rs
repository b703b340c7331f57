use fastrand::Rng;
use serde_json::{Value, json};
use tenon_ec2::Catalog;
use tenon_planner::commitments::{self, Ledger};

use crate::fixtures::*;
use crate::world::*;

/// The fixture's types, with spot at 0.4 of the price.
fn market() -> Catalog {
    let mut catalog = fixture_catalog();
    catalog.shapes.iter_mut().for_each(|shape| shape.spot = Some((f64::from(shape.on_demand) * 0.4).into()));
    catalog
}

fn with_spot(objects: &[Value]) -> tenon_model::Snapshot {
    snapshot_with(&market(), &[&[class(), buying(eager(), &["spot", "on-demand"])], objects].concat())
}

/// At half price, so it covers twice as much as it says.
fn savings_plan(dollars: f64) -> Value {
    discount("plan", json!({"percent": 50, "commitment": {"dollarsPerHour": dollars}}))
}

fn only(key: &str, value: &str) -> Value {
    json!([{"key": key, "operator": "In", "values": [value]}])
}

fn on_demand_cpus(planned: &Planned) -> i64 {
    let on_demand = planned.plan.nodes.iter().filter(|node| node.offering.capacity_label() == "on-demand");
    on_demand.map(|node| node.requests.cpu / 1000).sum()
}

#[test]
fn the_lowest_discount_counts_and_changes_the_choice() {
    let off = |name: &str, percent: u32| discount(name, json!({"percent": percent, "requirements": only(TYPE, S)}));
    let planned = plan(&[off("a", 10), off("b", 25), deployment("web", 4, "1")]);
    assert_eq!((planned.types(), planned.price()), (vec![S, S], 1.5));
    let by_rate = discount("a", json!({"rates": {"F1.XL": 0.5}}));
    assert_eq!(plan(&[by_rate, deployment("web", 1, "1")]).types(), [XL]);
    let negotiated = discount("a", json!({"percent": 70, "requirements": only(CAPACITY_TYPE, "on-demand")}));
    assert_eq!(on_demand_cpus(&Planned::of(with_spot(&[negotiated, deployment("web", 4, "1")]))), 4);
}

#[test]
fn a_commitment_is_filled_before_spot_is_bought() {
    let planned = Planned::of(with_spot(&[savings_plan(4.0), deployment("web", 32, "1")]));
    assert_eq!(on_demand_cpus(&planned), 16);
    assert!((3.2..3.21).contains(&planned.price()) && f64::from(planned.plan.lower_bound) > 3.19, "{:?}", planned.plan);
    let beside_a_node =
        with_spot(&[&[savings_plan(4.0), deployment("web", 32, "1")][..], &loaded("a", L, &["8"])].concat());
    assert_eq!(Ledger::new(&beside_a_node).left, [2_000_000_000]);
    assert_eq!(on_demand_cpus(&Planned::of(beside_a_node)), 8);
}

#[test]
fn the_last_node_is_covered_in_part_where_that_beats_spot() {
    let one_large_pod = |dollars| Planned::of(with_spot(&[savings_plan(dollars), deployment("web", 1, "16")]));
    let (mostly, hardly) = (one_large_pod(3.0), one_large_pod(1.0));
    assert!(on_demand_cpus(&mostly) == 16 && (2.0..2.01).contains(&mostly.price()), "{:?}", mostly.plan);
    assert_eq!((on_demand_cpus(&hardly), hardly.price()), (0, 3.2));
}

#[test]
fn reserved_instances_apply_before_a_savings_plan() {
    let two = discount("two", json!({"requirements": only(TYPE, M), "commitment": {"instances": 2}}));
    let nodes = ["a", "b", "c"].map(|name| loaded(name, M, &["4"])).concat();
    let snapshot = snapshot(&[&[two, savings_plan(4.0)][..], &nodes].concat());
    let uses: Vec<String> =
        Ledger::new(&snapshot).uses(&snapshot).iter().map(|(_, all, used)| all.describe_use(*used)).collect();
    assert_eq!(uses, ["2 of 2 instances", "$1.0000 of $4.0000 an hour"]);
}

#[test]
fn one_that_has_ended_or_makes_no_sense_leaves_list_prices() {
    let counted = |spec: Value| spec.set("commitment.instances", 1);
    for (spec, reason, cause) in [
        (json!({"percent": 50, "ends": LONG_AGO}), "Ended", "it ended at 2026-01-05T10"),
        (json!({"percent": 100}), "Invalid", "spec.percent"),
        (json!({"percent": -1}), "Invalid", "spec.percent"),
        (json!({"rates": {"f1.s": 0}}), "Invalid", "spec.rates.f1.s"),
        (json!({"commitment": {"dollarsPerHour": 5}}), "Invalid", "set percent or rates"),
        (json!({"percent": 5, "commitment": {}}), "Invalid", "exactly one"),
        (json!({"percent": 5, "commitment": {"dollarsPerHour": 1e300}}), "Invalid", "dollarsPerHour"),
        (counted(json!({})), "Invalid", "which instances"),
        (counted(json!({"requirements": only(CAPACITY_TYPE, "spot")})), "Invalid", "only on-demand"),
        (json!({"percent": 5, "requirements": only("team", "a")}), "Invalid", "not a label of the machine"),
        (json!({"percent": 5, "requirements": only(TYPE, "zz9.large")}), "NoMatch", "no machine"),
    ] {
        let cluster = cluster(&[discount("bad", spec), deployment("web", 1, "1")], &[]);
        let planned = Planned::of(cluster.snapshot(now()));
        let (found, message) = cluster.refused_discounts(&planned.snapshot.pools, now()).remove("bad").unwrap();
        assert!(found == reason && message.contains(cause) && planned.price() == 1.0, "{message}");
    }
}

#[test]
fn consolidation_counts_what_is_paid_anyway() {
    let spot = |name| edited(loaded(name, M, &["4"]), 0, "metadata.labels.karpenter~sh/capacity-type", "spot");
    let moves =
        |dollars: f64, node: Vec<Value>| moved(&with_spot(&[&[savings_plan(dollars)][..], &node].concat())).len();
    assert_eq!([moves(4.0, spot("a")), moves(0.1, spot("a"))], [1, 0]);
    assert_eq!([moves(4.0, loaded("a", XL, &["1"])), moves(0.1, loaded("a", XL, &["1"]))], [0, 1]);
}

#[test]
fn no_node_is_moved_back_and_forth_at_the_edge() {
    for hundredths in (50..=350).step_by(10) {
        let mut kinds = ["on-demand", "on-demand", "spot", "spot"];
        let mut last_bill = None;
        for moves in 0.. {
            let nodes = kinds.iter().enumerate().flat_map(|(index, kind)| {
                edited(loaded(&format!("n{index}"), M, &["4"]), 0, "metadata.labels.karpenter~sh/capacity-type", *kind)
            });
            let only_m = buying(eager(), &["spot", "on-demand"]).requiring(TYPE, "In", &[M]);
            let objects: Vec<Value> =
                [class(), only_m, savings_plan(f64::from(hundredths) / 100.0)].into_iter().chain(nodes).collect();
            let snapshot = snapshot_with(&market(), &objects);
            let bill = commitments::bill(&snapshot, snapshot.nodes.iter());
            assert!(last_bill.replace(bill).is_none_or(|before| bill < before) && moves < 4, "{hundredths}: {kinds:?}");
            let found = tenon_planner::disruption::consolidation::Search::default()
                .next(&snapshot, SETTINGS, &Default::default())
                .found;
            let Some(found) = found else { break };
            found
                .nodes
                .iter()
                .zip(&found.plan.nodes)
                .for_each(|(old, new)| kinds[*old] = new.offering.capacity_label());
        }
    }
}

/// A few types and pods, with a reservation, Reserved Instances and a Savings Plan.
#[derive(Debug)]
struct Case {
    /// CPUs, and the price on demand and as spot.
    types: Vec<(u32, f64, f64)>,
    pods: Vec<u32>,
    /// Each is a type and a count.
    reserved: (usize, u32),
    prepaid: (usize, u32),
    percent: f64,
    dollars: f64,
}

#[derive(Clone, Copy, PartialEq)]
enum Bought {
    Spot,
    OnDemand,
    Reserved,
}

impl Case {
    fn random(rng: &mut Rng) -> Self {
        let mut sizes: Vec<u32> = (0..rng.usize(1..3)).map(|_| rng.u32(2..10)).collect();
        sizes.push(rng.u32(8..16));
        let priced = |cpus: u32| {
            let price = f64::from(cpus * rng.u32(7..14)) / 10.0;
            (cpus, price, price * f64::from(rng.u32(3..10)) / 10.0)
        };
        let types: Vec<_> = sizes.into_iter().map(priced).collect();
        let [reserved, prepaid] = [0, 1].map(|_| (rng.usize(..types.len()), rng.u32(0..3)));
        let pods = (0..rng.usize(3..7)).map(|_| rng.u32(1..8)).collect();
        Self {
            types,
            pods,
            reserved,
            prepaid,
            percent: rng.u32(10..70).into(),
            dollars: f64::from(rng.u32(0..100)) / 10.0,
        }
    }

    fn planned(&self) -> Planned {
        let (mut catalog, name) = (fixture_catalog(), |index: usize| format!("t1.{index}"));
        let shape = |(index, (cpus, price, spot)): (usize, &(u32, f64, f64))| tenon_ec2::Shape {
            name: name(index),
            vcpu: (*cpus).into(),
            on_demand: (*price).into(),
            spot: Some((*spot).into()),
            zones: vec!["us-east-1a".into()],
            ..catalog.shapes[0].clone()
        };
        catalog.shapes = self.types.iter().enumerate().map(shape).collect();
        let mut objects = vec![
            reserving(class(), &[("cr-1", &name(self.reserved.0), self.reserved.1)]),
            buying(pool("default"), &["reserved", "spot", "on-demand"]),
        ];
        let prepaid =
            json!({"requirements": only(TYPE, &name(self.prepaid.0)), "commitment": {"instances": self.prepaid.1}});
        objects.extend((self.prepaid.1 > 0).then(|| discount("prepaid", prepaid)));
        objects.extend((self.dollars > 0.0).then(|| savings_plan(self.dollars).set("spec.percent", self.percent)));
        objects.extend(self.pods.iter().enumerate().map(|(index, cpus)| pod(&format!("p{index}"), &cpus.to_string())));
        Planned::of(snapshot_with(&catalog, &objects))
    }

    /// By the rules in docs/prices.md, and with none of the planner's code.
    fn bill(&self, nodes: &[(usize, Bought)]) -> f64 {
        let count = |wanted| nodes.iter().filter(|node| **node == wanted).count() as u32;
        let total = |how: Bought, price: fn(&(u32, f64, f64)) -> f64| -> f64 {
            nodes.iter().filter(|node| node.1 == how).map(|node| price(&self.types[node.0])).sum()
        };
        if count((self.reserved.0, Bought::Reserved)) > self.reserved.1 {
            return f64::INFINITY;
        }
        let listed = total(Bought::OnDemand, |it| it.1);
        let prepaid =
            f64::from(count((self.prepaid.0, Bought::OnDemand)).min(self.prepaid.1)) * self.types[self.prepaid.0].1;
        let beyond = (listed - prepaid - self.dollars / (1.0 - self.percent / 100.0)).max(0.0);
        total(Bought::Spot, |it| it.2) + beyond + (listed - beyond) * 1e-3 + total(Bought::Reserved, |it| it.1) * 1e-7
    }

    /// Tries every way to give the first of the pods that are `left` a node, and company on it.
    fn optimum(&self, left: usize, nodes: &mut Vec<(usize, Bought)>, best: &mut f64) {
        let so_far = self.bill(nodes);
        if left == 0 || so_far >= *best {
            *best = best.min(so_far);
            return;
        }
        for set in (1..=left).filter(|set| set & left == *set && set >> left.trailing_zeros() & 1 == 1) {
            let cpus: u32 = (0..self.pods.len()).filter(|pod| set >> pod & 1 == 1).map(|pod| self.pods[pod]).sum();
            for index in (0..self.types.len()).filter(|index| self.types[*index].0 >= cpus) {
                for how in [Bought::Spot, Bought::OnDemand]
                    .into_iter()
                    .chain((index == self.reserved.0).then_some(Bought::Reserved))
                {
                    nodes.push((index, how));
                    self.optimum(left ^ set, nodes, best);
                    nodes.pop();
                }
            }
        }
    }
}

#[test]
fn small_plans_are_within_a_hundredth_of_exhaustive_search_and_never_below_their_bound() {
    let mut misses = Vec::new();
    for seed in 0..setting("TENON_CASES", 200) {
        let (case, mut optimum) = (Case::random(&mut Rng::with_seed(seed)), f64::INFINITY);
        case.optimum((1 << case.pods.len()) - 1, &mut Vec::new(), &mut optimum);
        let planned = case.planned();
        let (bound, price) = (f64::from(planned.plan.lower_bound), planned.price());
        assert!(
            planned.unplaced().is_empty() && bound <= optimum + 1e-6 && optimum <= price + 1e-6,
            "{case:?}: {bound}, {optimum}, {price}"
        );
        misses.extend((price > optimum * 1.01 + 1e-8).then(|| format!("{seed} {case:?}: {price}, not {optimum}")));
    }
    assert!(misses.is_empty(), "{}", misses.join("\n"));
}
