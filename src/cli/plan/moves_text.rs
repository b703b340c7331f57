//! A rehearsal's report, to be read at a glance.

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;

use super::moves::{Machine, Moves};
use super::text::{change, drift, no_place};
use crate::cli::table::{aligned, count};
use crate::cli::words::{cost, exact_age, indented, lines, some_of};

/// JSON has them all.
const MOST_ROWS: usize = 40;
const SOON_SECONDS: i64 = 300;

pub fn render(moves: &Moves) -> String {
    let mut sections = Vec::from_iter(drift(&moves.drift));
    if moves.removed.is_empty() && moves.launched.is_empty() {
        sections.push("No node goes, and none is launched.\n".to_owned());
    } else {
        sections.extend([machines(moves), summary(moves)]);
    }
    sections.extend(blocked(moves));
    sections.extend(no_place(&moves.unplaced));
    let (before, after) = (moves.price_per_hour, moves.final_price_per_hour);
    let ending = if moves.settled { "Ends at" } else { "Stopped before it had settled, at" };
    sections.push(format!("Today: {}.\n{ending} {}, {}.\n", cost(before), cost(after), change(before, after)));
    if let [lowest, .., highest] = &moves.final_prices_per_hour[..]
        && lowest != highest
    {
        let plays = moves.final_prices_per_hour.len();
        sections.push(format!(
            "The scheduler breaks ties at random. This is the median of {plays} plays, which ended at {lowest} to {highest} an hour.\n"
        ));
    }
    sections.join("\n")
}

fn machines(moves: &Moves) -> String {
    let mut all: Vec<&Machine> = moves.launched.iter().chain(&moves.removed).collect();
    all.sort_by_key(|machine| machine.time);
    let rows = all.iter().take(MOST_ROWS).map(|it| {
        let deed = it.reason.as_ref().map_or("launched".to_owned(), |reason| format!("goes: {reason}"));
        let traits = [&it.name, &it.node_pool, &it.instance_type, &it.capacity_type].map(Clone::clone);
        [exact_age(moves.now, it.time)].into_iter().chain(traits).chain([it.price_per_hour.to_string(), deed]).collect()
    });
    let table = aligned(&["AFTER", "NODE", "POOL", "TYPE", "CAPACITY", "PER HOUR", "WHAT"], 5..6, rows);
    table + &lines((all.len() > MOST_ROWS).then(|| format!("and {} more, which -o json lists", all.len() - MOST_ROWS)))
}

fn summary(moves: &Moves) -> String {
    let (removed, launched) = (count(moves.removed.len(), "node"), moves.launched.len());
    let mut said = vec![format!("{removed} to go, and {launched} to launch. {}.", count(moves.evictions, "eviction"))];
    let (lone, others): (Vec<_>, Vec<_>) = moves.evicted.iter().partition(|evicted| evicted.is_only_replica);
    for (evicted, kind) in [(lone, "of an only replica"), (others, "of other pods")] {
        let pods: usize = evicted.iter().map(|evicted| evicted.pods.len()).sum();
        let names = evicted.iter().take(MOST_ROWS).map(|it| match it.pods.len() {
            1 => it.workload.clone(),
            pods => format!("{} ({pods})", it.workload),
        });
        let more = (evicted.len() > MOST_ROWS).then(|| format!("and {} more", evicted.len() - MOST_ROWS));
        said.extend((pods > 0).then(|| format!("  {pods} {kind}: {}", Vec::from_iter(names.chain(more)).join(", "))));
    }
    let is_later = |start: &Timestamp| start.duration_since(moves.now).as_secs() > SOON_SECONDS;
    said.extend(moves.starts.filter(is_later).map(|start| {
        format!("It starts at {}, in {}.", start.strftime("%Y-%m-%d %H:%M UTC"), exact_age(moves.now, start))
    }));
    lines(said)
}

fn blocked(moves: &Moves) -> Option<String> {
    let mut said = Vec::new();
    for (is_due, title) in [(true, "Should go, and blocked:"), (false, "Kept from consolidation:")] {
        let mut causes: BTreeMap<&String, Vec<String>> = BTreeMap::new();
        let nodes = moves.blocked.iter().filter(|blocked| blocked.is_due == is_due);
        nodes.for_each(|blocked| causes.entry(&blocked.cause).or_default().push(blocked.node.clone()));
        said.extend((!causes.is_empty()).then(|| title.to_owned()));
        said.extend(indented(
            causes.iter().take(MOST_ROWS).map(|(cause, nodes)| format!("{}: {cause}", some_of(nodes))),
        ));
    }
    (!said.is_empty()).then(|| lines(said))
}
