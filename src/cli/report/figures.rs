//! The report's figures, in whole cents so that they add up. This is the JSON that `tenon report` prints.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::jiff::Timestamp;
use serde::{Serialize, Serializer};
use tenon_ec2::Catalog;
use tenon_model::{NodeLabels, Snapshot, Stage};
use tenon_planner::Plan;
use tenon_planner::disruption::savings::Savings;
use tenon_planner::provision::review::{pool_of, price_of};

use super::allocation::{Bill, Grouping, Kind, Row};
use crate::cli::prices;
use crate::cli::table::count;

/// A month's. It is serialised as dollars.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cents(pub i64);

impl Serialize for Cents {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_f64(self.0 as f64 / 100.0)
    }
}

/// Rounds so that the parts make up the rounded whole.
fn apportion(dollars: impl Iterator<Item = f64>) -> Vec<Cents> {
    let (mut total, mut given) = (0.0, 0);
    let part = |dollars: f64| {
        total += dollars * 100.0;
        let upto = total.round() as i64;
        Cents(upto - std::mem::replace(&mut given, upto))
    };
    dollars.map(part).collect()
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub time: Timestamp,
    pub by: String,
    pub rows: Vec<Line>,
    pub total: Figures,
    /// The same bills, by what the room is used for.
    pub uses: Vec<Line>,
    pub fixes: Vec<Fix>,
    pub nodes: usize,
    pub nodes_with_tenon: usize,
    pub prices_are_estimates: bool,
    pub notes: Vec<String>,
}

#[derive(Clone, Copy, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Figures {
    pub today: Cents,
    pub with_tenon: Cents,
    pub saving: Cents,
    pub blocked: Cents,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Line {
    pub name: String,
    pub kind: Kind,
    #[serde(flatten)]
    pub figures: Figures,
    /// The dearest first.
    pub blocked_by: Vec<String>,
}

#[derive(Serialize)]
pub struct Fix {
    pub cause: String,
    pub nodes: Vec<String>,
    pub blocked: Cents,
}

/// Dollars by row, and then by cause.
type Blame = BTreeMap<Row, BTreeMap<String, f64>>;

impl Report {
    pub fn new(
        snapshot: &Snapshot,
        savings: &Savings,
        catalog: &Catalog,
        by: &Grouping,
        mut notes: Vec<String>,
        is_estimate: bool,
    ) -> Self {
        let reachable = &savings.reachable;
        let mut bills = [Bill::new(snapshot, &Plan::default(), by), Bill::new(&reachable.emptied, &reachable.plan, by)];
        let staying = || snapshot.nodes.iter().filter(|node| node.stage != Stage::Leaving);
        let others: Vec<_> =
            staying().filter(|it| price_of(snapshot, it).is_none()).map(|it| prices::listed(it, catalog)).collect();
        for price in others.iter().flatten() {
            bills.iter_mut().for_each(|bill| bill.add(Kind::Unmanaged, Row::of(Kind::Unmanaged), price.monthly()));
        }
        if let unpriced @ 1.. = others.iter().filter(|price| price.is_none()).count() {
            notes.push(format!("this leaves out {} of a type that the catalog lacks", count(unpriced, "node")));
        }
        let lacks_spot = staying().any(|node| prices::lacks_spot_price(node, catalog));
        notes.extend(lacks_spot.then(|| prices::SPOT_AS_ON_DEMAND.to_owned()));
        let (blame, fixes) = blame(snapshot, savings, &bills[0], by);
        let rows = lines(bills.each_ref().map(|bill| &bill.rows), &blame);
        let uses = bills.map(|bill| {
            let named = |kind| Row { name: "(workloads)".to_owned(), kind };
            let row = |kind| if kind == Kind::Workloads { named(kind) } else { Row::of(kind) };
            bill.uses.into_iter().map(|(kind, dollars)| (row(kind), dollars)).collect()
        });
        let sum = |of: fn(&Figures) -> Cents| Cents(rows.iter().map(|line| of(&line.figures).0).sum());
        let (today, with_tenon) = (sum(|it| it.today), sum(|it| it.with_tenon));
        Self {
            time: Timestamp::from_second(snapshot.now.as_second()).unwrap_or(snapshot.now),
            by: by.name().to_owned(),
            total: Figures { today, with_tenon, saving: sum(|it| it.saving), blocked: sum(|it| it.blocked) },
            rows,
            uses: lines(uses.each_ref(), &Blame::new()),
            fixes,
            nodes: staying().count(),
            nodes_with_tenon: reachable.emptied.nodes.len() + reachable.plan.nodes.len(),
            prices_are_estimates: is_estimate || lacks_spot,
            notes,
        }
    }
}

fn lines([today, after]: [&BTreeMap<Row, f64>; 2], blame: &Blame) -> Vec<Line> {
    let rows: BTreeSet<&Row> = today.keys().chain(after.keys()).chain(blame.keys()).collect();
    let column = |bill: &BTreeMap<Row, f64>| apportion(rows.iter().map(|row| bill.get(row).copied().unwrap_or(0.0)));
    let (today, after) = (column(today), column(after));
    let blocked = apportion(rows.iter().map(|row| blame.get(row).map_or(0.0, |causes| causes.values().sum())));
    let line = |(at, row): (usize, &&Row)| {
        let mut causes: Vec<(&String, &f64)> = blame.get(row).into_iter().flatten().collect();
        causes.sort_by(|a, b| b.1.total_cmp(a.1));
        let saving = Cents(today[at].0 - after[at].0);
        Line {
            name: row.name.clone(),
            kind: row.kind,
            figures: Figures { today: today[at], with_tenon: after[at], saving, blocked: blocked[at] },
            blocked_by: causes.into_iter().map(|(cause, _)| cause.clone()).collect(),
        }
    };
    let mut lines: Vec<Line> = rows.iter().enumerate().map(line).collect();
    lines.sort_by_key(|line| (line.kind, std::cmp::Reverse(line.figures.today)));
    lines
}

/// The blocked saving goes to the kept nodes by their idle room, and each one's part evenly to what keeps it.
fn blame(snapshot: &Snapshot, savings: &Savings, today: &Bill, by: &Grouping) -> (Blame, Vec<Fix>) {
    let (mut blame, mut fixes) = (Blame::new(), BTreeMap::<&String, (Vec<String>, f64)>::new());
    let kept = snapshot.nodes.iter().filter_map(|node| {
        let pool = pool_of(snapshot, node).filter(|pool| pool.blocker().is_none() && savings.blocked.0 > 0)?;
        // A full node may be of a dear type, so every one has some weight.
        Some((node, pool, savings.kept.get(&node.name)?, today.idle.get(&node.name)? + 0.01))
    });
    let rate = savings.blocked.monthly() / kept.clone().map(|(.., idle)| idle).sum::<f64>();
    for (node, pool, restraints, idle) in kept {
        for restraint in restraints {
            let dollars = idle * rate / restraints.len() as f64;
            let row = match node.pods.iter().find(|pod| restraint.pod.as_ref().is_some_and(|id| *id == pod.id())) {
                Some(pod) => by.row(snapshot, pod.as_peer(), &pool.name, node.label(by.name())),
                None => by.overhead(Kind::Idle, &pool.name),
            };
            *blame.entry(row).or_default().entry(restraint.name.clone()).or_default() += dollars;
            let (nodes, total) = fixes.entry(&restraint.name).or_default();
            nodes.push(node.name.clone());
            *total += dollars;
        }
    }
    let cents = apportion(fixes.values().map(|(_, dollars)| *dollars));
    let mut fixes: Vec<Fix> = fixes
        .into_iter()
        .zip(cents)
        .map(|((cause, (nodes, _)), blocked)| Fix { cause: cause.clone(), nodes, blocked })
        .collect();
    fixes.sort_by_key(|fix| std::cmp::Reverse(fix.blocked));
    (blame, fixes)
}
