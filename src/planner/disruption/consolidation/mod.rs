//! Searches for nodes whose pods could run for less elsewhere.
//!
//! A trial takes a set of nodes out and asks the planner for their pods, so one answer covers
//! deleting, merging, replacing and splitting. The most wasteful sets are tried first. A search that
//! runs out of time resumes where it stopped, and one that has tried everything rests until the
//! cluster changes.

mod buffer_room;
mod candidates;
mod futile;
mod last_movers;
mod pace;
mod sets;
mod trial;

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::time::{Duration, Instant};

use tenon_api::{NodeClaim, duration, keys};
use tenon_model::{Node, Snapshot};
use tenon_provider::Price;

use super::budgets::Budgets;
use super::{Policy, Reason, Settings};
use crate::commitments;
use crate::config::Config;
use crate::disruption::obstacle::Obstacle;
use crate::node_options::allowances::Allowances;
use crate::node_options::limits;
use crate::options::Options;
use crate::plan::Plan;
use candidates::Candidate;
use futile::FutileMoves;
pub use pace::Pace;
use sets::Set;
use trial::{Simulation, Trial};

/// How many sets compete with each other before the best is taken.
const ROUND: usize = 8;
const LONGEST_ENDING: Duration = Duration::from_secs(120);

/// Nodes to take out together, and the plan for their pods.
pub struct Move {
    /// The cluster with those nodes leaving, which the plan was made from.
    pub snapshot: Snapshot,
    pub nodes: Vec<usize>,
    pub plan: Plan,
    /// What the nodes cost.
    pub price: Price,
}

#[derive(Default)]
pub struct Outcome {
    pub found: Option<Move>,
    /// Nodes by name, each with why it stays.
    pub kept: Vec<(String, String)>,
    /// Whether nothing is left to try on this cluster.
    pub is_exhausted: bool,
}

/// An [`Outcome`] whose reasons are types.
#[derive(Default)]
pub struct Findings {
    pub found: Option<Move>,
    pub kept: Vec<(String, Obstacle)>,
    pub is_exhausted: bool,
}

/// What earlier searches ruled out. Losing it costs time, and at worst one more move that saves nothing.
#[derive(Default)]
pub struct Search {
    cluster: u64,
    /// Counts the changes of `cluster`.
    epoch: u64,
    /// Sets, each with the epoch in which it last came to nothing.
    failed: HashMap<u64, u64>,
    /// Nodes, each with why taking it out alone came to nothing.
    verdicts: HashMap<u64, Obstacle>,
    /// Nodes by name, each with the move that was only reported for it in this epoch.
    reported: HashMap<String, Obstacle>,
    /// The same for the moves that a budget is too small for, once they have been looked for.
    beyond_budget: Option<HashMap<String, Obstacle>>,
    /// The nodes that were no candidates last time.
    excluded: HashSet<String>,
    futile: FutileMoves,
}

fn digest(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

/// Whether the search considers a node for its pods.
pub fn applies_to(snapshot: &Snapshot, node: &Node) -> bool {
    candidates::pool_of(snapshot, node).is_some() && node.workload_pods().next().is_some()
}

/// One move runs at a time, so that each is planned on a cluster at rest.
pub fn is_underway(snapshot: &Snapshot) -> bool {
    // A node that is slow to end must not stop consolidation for good.
    let has_ended = |claim: &NodeClaim| {
        let deleted = claim.metadata.deletion_timestamp.as_ref();
        claim.is(keys::INSTANCE_TERMINATING)
            || deleted.is_some_and(|time| duration::has_passed(LONGEST_ENDING, time.0, snapshot.now))
    };
    let mut moving =
        snapshot.nodes.iter().filter(|node| node.disruption_reason() == Some(Reason::Underutilized.as_str()));
    moving.any(|node| node.claim.as_deref().is_some_and(|claim| !has_ended(claim)))
}

impl Search {
    pub fn next(&mut self, snapshot: &Snapshot, settings: Settings, policy: &Policy) -> Outcome {
        let Findings { found, kept, is_exhausted } = self.resume(snapshot, &settings.with(policy));
        Outcome { found, kept: kept.into_iter().map(|(node, why)| (node, why.to_string())).collect(), is_exhausted }
    }

    /// Takes up to about twice the planner's time limit.
    pub fn resume(&mut self, snapshot: &Snapshot, config: &Config) -> Findings {
        if is_underway(snapshot) || snapshot.scheduler_lags {
            return Findings::default();
        }
        self.futile.review(snapshot, config.planner);
        let budgets = Budgets::new(snapshot);
        let (candidates, kept) = candidates::survey(snapshot, config, &budgets);
        let mut lapsed = std::mem::replace(&mut self.excluded, kept.iter().map(|(node, _)| node.clone()).collect());
        let mut findings = self.among(snapshot, config, &budgets, candidates);
        findings.kept.splice(..0, kept);
        // Their claims would otherwise go on showing a reason that has passed.
        findings.kept.iter().for_each(|(node, _)| _ = lapsed.remove(node));
        findings.kept.extend(lapsed.into_iter().map(|node| (node, Obstacle::other("it has yet to be tried again"))));
        findings
    }

    fn among(
        &mut self,
        snapshot: &Snapshot,
        config: &Config,
        budgets: &Budgets,
        mut candidates: Vec<Candidate>,
    ) -> Findings {
        let (settings, policy) = (Settings::of(config), &config.policy);
        let (started, limit) = (Instant::now(), settings.planner.time_limit);
        let mut findings = Findings::default();
        if candidates.is_empty() {
            return Findings { is_exhausted: true, ..findings };
        }
        self.note_changes(snapshot);
        // A move that is only reported would have taken its nodes, so the next is sought among the others.
        let name = |candidate: &Candidate| &snapshot.nodes[candidate.node].name;
        let reported =
            |candidate: &Candidate| Some((name(candidate).clone(), self.reported.get(name(candidate))?.clone()));
        findings.kept.extend(candidates.iter().filter_map(reported));
        candidates.retain(|candidate| !self.reported.contains_key(name(candidate)));
        let left: Vec<usize> = snapshot.pools.iter().map(|pool| budgets.left(pool, Reason::Underutilized)).collect();
        let sets = self.untried(sets::all(&candidates, &left, settings.planner.seed));
        let mut rounds = sets.chunks(ROUND).peekable();
        let mut simulation = None;
        while let Some(round) = rounds.next() {
            let simulation = simulation.get_or_insert_with(|| Simulation::new(snapshot, policy));
            if let Some((set, trial)) = self.run_round(snapshot, simulation, round, settings.planner) {
                let polished = (set.members.len() > 1 || trial.plan.timed_out)
                    .then(|| simulation.try_out(set, Options { time_limit: limit / 3, ..settings.planner }));
                let best = polished.and_then(Result::ok).filter(|polished| polished.gain > trial.gain).unwrap_or(trial);
                self.futile.note(snapshot, set, settings.planner);
                findings.found = Some(simulation.adopt(set, best));
                break;
            }
            if rounds.peek().is_some() && started.elapsed() >= limit / 2 {
                return findings;
            }
        }
        if let Some(found) = findings.found.take_if(|_| policy.report_only.contains(&Reason::Underutilized)) {
            let why = Obstacle::ReportedMove(found.describe());
            let nodes = found.nodes.iter().map(|index| (snapshot.nodes[*index].name.clone(), why.clone()));
            self.reported.extend(nodes.clone());
            findings.kept.extend(nodes);
            return Findings { is_exhausted: found.nodes.len() == candidates.len(), ..findings };
        } else if findings.found.is_none() {
            self.verdicts.retain(|node, _| candidates.iter().any(|candidate| candidate.digest == *node));
            let beyond = self.beyond_budget.get_or_insert_with(|| beyond_budget(snapshot, config, &candidates, &left));
            let verdict = |candidate: &Candidate| {
                let why = beyond.get(name(candidate)).or_else(|| self.verdicts.get(&candidate.digest))?;
                Some((name(candidate).clone(), why.clone()))
            };
            findings.kept.extend(candidates.iter().filter_map(verdict));
        }
        Findings { is_exhausted: findings.found.is_none(), ..findings }
    }

    fn note_changes(&mut self, snapshot: &Snapshot) {
        let cluster = trial::digest_of(snapshot);
        if std::mem::replace(&mut self.cluster, cluster) != cluster {
            (self.epoch, self.beyond_budget) = (self.epoch + 1, None);
            self.reported.clear();
        }
    }

    /// The most promising sets stay in front. Of the rest, those that have waited longest come first,
    /// so that a cluster which never stops changing starves none.
    fn untried<'c>(&mut self, mut sets: Vec<Set<'c>>) -> Vec<Set<'c>> {
        self.failed = sets.iter().filter_map(|set| Some((set.digest, *self.failed.get(&set.digest)?))).collect();
        sets.retain(|set| self.failed.get(&set.digest) != Some(&self.epoch));
        if let Some(rest) = sets.get_mut(ROUND / 2..) {
            rest.sort_by_key(|set| self.failed.get(&set.digest));
        }
        sets
    }

    /// Tries each set greedily, and then gives the solver those whose bound leaves them a chance.
    fn run_round<'s, 'c>(
        &mut self,
        snapshot: &Snapshot,
        simulation: &mut Simulation,
        sets: &'s [Set<'c>],
        options: Options,
    ) -> Option<(&'s Set<'c>, Trial)> {
        let mut try_out =
            |set| self.futile.check(snapshot, set).and_then(|()| simulation.try_out(set, options.greedy()));
        let mut trials: Vec<_> = sets.iter().map(|set| (set, try_out(set))).collect();
        let gain = |trial: &Result<Trial, Obstacle>| trial.as_ref().map_or(0, |trial| trial.gain);
        let best_case = |trial: &Result<Trial, Obstacle>| trial.as_ref().map_or(0, |trial| trial.best_case);
        trials.sort_by_key(|(_, trial)| std::cmp::Reverse(best_case(trial)));
        let mut best = trials.iter().map(|(_, trial)| gain(trial)).fold(0, i64::max);
        let thorough = Options { time_limit: options.time_limit / (ROUND as u32 + 2), ..options };
        for (set, trial) in trials.iter_mut().filter(|_| !options.time_limit.is_zero()) {
            if best_case(trial) > best {
                let improved = simulation.try_out(set, thorough);
                if improved.is_ok() || gain(trial) <= 0 {
                    *trial = improved;
                }
                best = best.max(gain(trial));
            }
        }
        for (set, trial) in trials.iter().filter(|(_, trial)| gain(trial) <= 0) {
            self.failed.insert(set.digest, self.epoch);
            if let [only] = set.members.as_slice() {
                let why = trial.as_ref().err().cloned().unwrap_or_else(|| Obstacle::other(candidates::NOT_WORTH_IT));
                self.verdicts.insert(only.digest, why);
            }
        }
        trials
            .into_iter()
            .filter_map(|(set, trial)| Some((set, trial.ok().filter(|trial| trial.gain > 0)?)))
            .max_by_key(|(_, trial)| trial.gain)
    }
}

/// The nodes of the moves that would pay if the budgets were larger. `left` has those, by pool.
fn beyond_budget(
    snapshot: &Snapshot,
    config: &Config,
    candidates: &[Candidate],
    left: &[usize],
) -> HashMap<String, Obstacle> {
    let (mut verdicts, mut simulation) = (HashMap::new(), None);
    let options = Options { time_limit: config.planner.time_limit / (ROUND as u32 + 2), ..config.planner };
    for (pool, set) in sets::over_budget(candidates, left) {
        let simulation = simulation.get_or_insert_with(|| Simulation::new(snapshot, &config.policy));
        if simulation.try_out(&set, options).is_ok_and(|trial| trial.gain > 0) {
            let (needed, allowed) = (set.members.len(), left[pool]);
            let why = Obstacle::BeyondBudget { pool: snapshot.pools[pool].name.clone(), needed, allowed };
            for member in &set.members {
                verdicts.entry(snapshot.nodes[member.node].name.clone()).or_insert_with(|| why.clone());
            }
        }
    }
    verdicts
}

impl Move {
    pub fn describe(&self) -> String {
        let pods: u32 = self.snapshot.pending.iter().filter(|it| !it.is_buffer()).map(|workload| workload.count).sum();
        let count = |count: usize, noun: &str| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
        let old: Vec<&Node> = self.nodes.iter().map(|index| &self.snapshot.nodes[*index]).collect();
        let instances = commitments::added_by(&self.snapshot, &old, |_| true);
        // The old nodes' price includes --node-cost, so the new ones' must.
        let charge = Price((self.price.0 - instances.0) / self.nodes.len().max(1) as i64);
        let after = Price(self.plan.price().0 + charge.0 * self.plan.nodes.len() as i64);
        let mut destination = match self.plan.nodes.len() {
            0 => "room that other nodes have free".to_owned(),
            new => format!("{} at {after}", count(new, "new node")),
        };
        if charge.0 > 0 {
            destination += &format!(", counting {charge} for each node");
        }
        format!(
            "{} on {} at {} an hour can move to {destination}, which saves ${:.2} a month",
            count(pods as usize, "pod"),
            count(self.nodes.len(), "node"),
            self.price,
            Price(self.price.0 - after.0).monthly()
        )
    }

    /// Whether no reservation or commitment that it may have counted on has less left.
    fn has_allowances_in(&self, later: &Snapshot) -> bool {
        let is_old = |node: &Node| self.nodes.iter().any(|index| self.snapshot.nodes[*index].name == node.name);
        let (then, now) = (Allowances::new(&self.snapshot), Allowances::without(later, is_old));
        then.left.len() == now.left.len() && then.left.iter().zip(&now.left).all(|(then, now)| then <= now)
    }

    /// Its nodes in a later snapshot, unless something that the search relied on has changed since.
    pub fn nodes_in<'a>(&self, later: &'a Snapshot, settings: Settings) -> Option<Vec<&'a Node>> {
        let mut budgets = Budgets::new(later);
        let uids = |node: &Node| node.workload_pods().map(|pod| digest(&pod.uid)).collect::<Vec<_>>();
        let mut nodes = Vec::new();
        for old in self.nodes.iter().map(|index| &self.snapshot.nodes[*index]) {
            let node = later.nodes.iter().find(|node| node.name == old.name).filter(|node| uids(node) == uids(old))?;
            let pool = candidates::pool_of(later, node)
                .filter(|pool| candidates::obstacle(later, node, pool, settings).is_none())?;
            budgets.check(node, pool, Reason::Underutilized).ok()?;
            budgets.spend(node, Reason::Underutilized);
            nodes.push(node);
        }
        let can_launch = self.plan.nodes.iter().all(|new| {
            let old = &self.snapshot.pools[new.pool];
            later.pool(&old.name).is_some_and(|pool| {
                let has_grown =
                    |name: &String| limits::in_use(later, pool, name) > limits::in_use(&self.snapshot, old, name);
                pool.source.spec == old.source.spec && pool.blocker().is_none() && !pool.limits.keys().any(has_grown)
            })
        });
        let can_launch = can_launch && self.has_allowances_in(later);
        let is_at_rest = !is_underway(later) && !later.scheduler_lags;
        let awaited = candidates::awaited(later);
        (can_launch && is_at_rest && nodes.iter().all(|node| !awaited.contains(node.name.as_str()))).then_some(nodes)
    }
}
