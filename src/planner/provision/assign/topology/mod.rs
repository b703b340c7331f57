//! Pod affinity, anti-affinity and topology spread, as counts of pods in domains.
//!
//! Each distinct constraint is a *rule*. A pod has a *role* in a rule if the rule counts it, if it
//! enforces the rule, or both. The checks are those of kube-scheduler's filters, with one addition:
//! a domain in which a node could be launched counts as existing.

mod peers;
mod rules;
mod view;

use std::collections::{BTreeSet, HashMap};

use fixedbitset::FixedBitSet;
use tenon_model::{Snapshot, Stage};
use tenon_packing::RuleUse;

use super::candidates::NodeOptions;
use super::groups::{GroupMember, PodGroup};
use super::role::Role;
use crate::node_options::daemons::Daemons;
use peers::CountingRules;
use rules::{Constraint, Rule};
use view::View;

#[derive(Clone, Copy)]
pub enum Site {
    /// A node of the snapshot.
    Node(usize),
    /// A new node like this candidate. Rules about hostnames are left to the packing.
    New(usize),
}

/// Which domains a spread counts beside those that have nodes. The scheduler counts a domain as soon
/// as it has one, whoever that was launched for. So the widest assumption is the safe one, and the
/// others serve when it turns out that less is launched.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum AssumedLaunches {
    #[default]
    AnyLaunch,
    OwnLaunches,
    NoLaunch,
}

#[derive(Default)]
pub struct Topology<'a> {
    rules: Vec<Rule<'a>>,
    views: Vec<View<'a>>,
    /// For each daemon, the rules that count its pods.
    daemon_rules: Vec<Vec<usize>>,
    /// Daemons, each with a rule of its own anti-affinity.
    repelling_daemons: Vec<(usize, usize)>,
    /// The groups that can reach only some domains of a rule that they enforce, each with how many.
    confined: HashMap<usize, usize>,
}

impl<'a> Topology<'a> {
    /// Counts the pods that are placed already. Also returns each part's roles.
    pub fn new(snapshot: &'a Snapshot, daemons: &Daemons<'a>, parts: &[GroupMember]) -> (Self, Vec<Vec<Role>>) {
        let mut builder = rules::Builder::new(snapshot);
        let mut roles: Vec<Vec<Role>> = parts.iter().map(|part| builder.add_pending(part)).collect();
        let (mut repellers, repelling_daemons) = (builder.add_placed(), builder.add_daemons());
        let (rules, views) = builder.finish();
        if rules.is_empty() {
            return (Self::default(), roles);
        }
        let mut counting = CountingRules::new(snapshot, &rules);
        for (part, roles) in parts.iter().zip(&mut roles) {
            for rule in counting.of(snapshot.pending[part.workload].as_peer()).iter().copied() {
                match roles.iter_mut().find(|role| role.rule == rule) {
                    Some(role) => role.counted = true,
                    None => roles.push(Role::counted_by(rule)),
                }
            }
        }
        let mut present: Vec<(usize, usize)> = Vec::new();
        for (index, node) in snapshot.nodes.iter().enumerate() {
            // The pods of a leaving node are among the pending ones.
            for pod in snapshot.staying_pods(node) {
                let counts_it = |rule: &&usize| {
                    pod.deleted_at.is_none() || !matches!(rules[**rule].constraint, Constraint::Spread { .. })
                };
                present.extend(counting.of(pod.as_peer()).iter().filter(counts_it).map(|rule| (*rule, index)));
            }
            for daemon in (node.stage == Stage::Starting).then(|| daemons.expected_on(node)).into_iter().flatten() {
                present.extend(counting.of(snapshot.daemons[daemon].as_peer()).iter().map(|rule| (*rule, index)));
                let own = repelling_daemons.iter().filter(|(repelling, _)| *repelling == daemon);
                repellers.extend(own.map(|(_, rule)| (*rule, index)));
            }
        }
        let daemon_rules = snapshot.daemons.iter().map(|daemon| counting.of(daemon.as_peer()).to_vec()).collect();

        let mut topology = Self { rules, views, daemon_rules, repelling_daemons, confined: HashMap::new() };
        for role in roles.iter().flatten() {
            let rule = &mut topology.rules[role.rule];
            rule.counts_pending |= role.counted;
            rule.binds_pending |= role.enforces;
            rule.is_preference &= role.is_soft || !role.enforces;
        }
        for (rule, node) in present {
            topology.record(&[Role::counted_by(rule)], Site::Node(node));
        }
        for (rule, node) in repellers {
            topology.record(&[Role::enforcing(rule)], Site::Node(node));
        }
        (topology, roles)
    }

    pub fn has_rules(&self) -> bool {
        !self.rules.is_empty()
    }

    /// Learns the domains of new nodes, and adds those that could be launched into.
    pub fn survey(&mut self, node_options: &NodeOptions<'a>, groups: &[PodGroup], assumed_launches: AssumedLaunches) {
        self.views.iter_mut().for_each(|view| view.survey(node_options));
        self.find_confined(node_options, groups);
        let is_spread = |rule: &Rule| matches!(rule.constraint, Constraint::Spread { .. });
        if assumed_launches == AssumedLaunches::NoLaunch || !self.rules.iter().any(is_spread) {
            return;
        }
        let mut by_any = FixedBitSet::with_capacity(node_options.candidates.len());
        let counts_any = assumed_launches == AssumedLaunches::AnyLaunch;
        for (index, group) in groups.iter().enumerate().filter(|(_, group)| counts_any || !group.roles.is_empty()) {
            let launchable = node_options.fitting(index);
            for role in group.roles.iter().filter(|role| role.enforces) {
                let rule = &mut self.rules[role.rule];
                rule.add_launchable(&self.views[rule.view], &launchable);
            }
            by_any.union_with(&launchable);
        }
        for rule in self.rules.iter_mut().filter(|rule| counts_any && is_spread(rule) && !rule.is_preference) {
            rule.add_launchable(&self.views[rule.view], &by_any);
        }
    }

    fn find_confined(&mut self, node_options: &NodeOptions<'a>, groups: &[PodGroup]) {
        for (index, group) in groups.iter().enumerate() {
            for role in group.roles.iter().filter(|role| role.enforces && !role.is_soft) {
                let rule = &mut self.rules[role.rule];
                let view = &self.views[rule.view];
                let reach: Vec<usize> = view.domains_among(&node_options.accepting[index]).collect();
                if (1..view.launchable_domains()).contains(&reach.len()) {
                    let fewest = self.confined.entry(index).or_insert(usize::MAX);
                    *fewest = reach.len().min(*fewest);
                    rule.confine_one_to(reach);
                }
            }
        }
    }

    pub fn has_confined_pods(&self) -> bool {
        !self.confined.is_empty()
    }

    /// How many domains a group can choose from, or a great many if it has them all.
    pub fn choices(&self, group: usize) -> usize {
        self.confined.get(&group).copied().unwrap_or(usize::MAX)
    }

    /// How many confined pods one more pod at the site would give a place, less those that it would leave none.
    pub fn favour(&self, roles: &[Role], site: Site) -> isize {
        let counted = roles.iter().filter(|role| role.counted);
        counted.filter_map(|role| Some(self.rules[role.rule].favour(self.domain(role, site)?))).sum()
    }

    fn domain(&self, role: &Role, site: Site) -> Option<usize> {
        self.views[self.rules[role.rule].view].domain(site)
    }

    fn is_per_host(&self, role: &Role) -> bool {
        self.views[self.rules[role.rule].view].is_per_host()
    }

    /// The first role that keeps one more pod from the site.
    pub fn obstacle(&self, roles: &[Role], site: Site) -> Option<Role> {
        let is_new = matches!(site, Site::New(_));
        roles.iter().copied().filter(|role| !is_new || !self.is_per_host(role)).find(|role| {
            let role = Role { enforces: role.enforces && (is_new || !role.yields_to_room), ..*role };
            !self.rules[role.rule].allows(role, self.domain(&role, site), || self.may_seed(roles, role.is_soft))
        })
    }

    pub fn record(&mut self, roles: &[Role], site: Site) {
        for role in roles {
            let domain = self.domain(role, site);
            let is_on_new_host = matches!(site, Site::New(_)) && self.is_per_host(role);
            self.rules[role.rule].record(*role, domain, is_on_new_host);
        }
    }

    /// The first of a group of pods that attract each other may go anywhere.
    pub fn may_seed(&self, roles: &[Role], is_soft: bool) -> bool {
        let mut attracting =
            roles.iter().filter(|role| role.enforces && role.is_soft == is_soft && self.rules[role.rule].attracts());
        attracting.all(|role| role.counted && self.rules[role.rule].is_empty())
    }

    /// Whether the domain that such a pod gets on a new node bears on other pending pods, or theirs
    /// on it. Then it must be chosen before the packing.
    pub fn needs_pinning(&self, roles: &[Role]) -> bool {
        roles.iter().filter(|role| !self.is_per_host(role)).any(|role| {
            let rule = &self.rules[role.rule];
            (role.enforces && rule.counts_pending) || (role.counted && rule.binds_pending)
        })
    }

    /// Splits candidates into sets that are alike to every rule of `roles` but those about hostnames.
    pub fn cells(&self, roles: &[Role], candidates: &FixedBitSet) -> Vec<FixedBitSet> {
        let views =
            roles.iter().filter(|role| !self.is_per_host(role)).map(|role| &self.views[self.rules[role.rule].view]);
        views.fold(vec![candidates.clone()], |cells, view| cells.iter().flat_map(|cell| view.split(cell)).collect())
    }

    /// The rules that make such a pod need a certain other on its own node, unless a daemon will do.
    pub fn hosts_needed(&self, roles: &[Role]) -> Vec<usize> {
        let needed =
            roles.iter().filter(|role| role.enforces && self.is_per_host(role) && self.rules[role.rule].attracts());
        needed
            .map(|role| role.rule)
            .filter(|rule| !self.daemon_rules.iter().any(|rules| rules.contains(rule)))
            .collect()
    }

    pub fn is_counted_by(roles: &[Role], rule: usize) -> bool {
        roles.iter().any(|role| role.rule == rule && role.counted)
    }

    /// The daemons that such a pod cannot share a node with, and sets from each of which it needs one.
    pub fn daemon_needs(&self, roles: &[Role]) -> (Vec<usize>, Vec<Vec<usize>>) {
        let repelling = self.repelling_daemons.iter().filter(|(_, rule)| Self::is_counted_by(roles, *rule));
        let (mut avoided, mut needed): (Vec<usize>, _) = (repelling.map(|(daemon, _)| *daemon).collect(), Vec::new());
        for role in roles.iter().filter(|role| role.enforces && self.is_per_host(role)) {
            let counted: Vec<usize> =
                (0..self.daemon_rules.len()).filter(|daemon| self.daemon_rules[*daemon].contains(&role.rule)).collect();
            match self.rules[role.rule].constraint {
                Constraint::Apart { .. } => avoided.extend(counted),
                Constraint::Together { .. } if !counted.is_empty() => needed.push(counted),
                _ => {}
            }
        }
        (avoided, needed)
    }

    /// How one such pod limits what shares its new node.
    pub fn host_limits(&self, roles: &[Role]) -> impl Iterator<Item = RuleUse> {
        roles.iter().filter(|role| self.is_per_host(role) && self.rules[role.rule].binds_pending).filter_map(|role| {
            let cap = match self.rules[role.rule].constraint {
                Constraint::Together { .. } => return None,
                _ if !role.enforces => u32::MAX,
                Constraint::Apart { .. } => u32::from(role.counted),
                // One more new node would have none, so the skew is the count.
                Constraint::Spread { spread, .. } => spread.max_skew,
            };
            Some(RuleUse { rule: role.rule, adds: u32::from(role.counted), cap })
        })
    }

    pub fn keys(&self) -> Vec<&str> {
        self.views.iter().map(View::key).collect()
    }

    pub fn rule_count(&self) -> usize {
        self.rules.len()
    }

    /// `sites` are where the pod could be launched but for the rule.
    pub fn describe(&self, role: Role, sites: impl Iterator<Item = Site>) -> String {
        let view = &self.views[self.rules[role.rule].view];
        let domains: BTreeSet<&str> = sites.filter_map(|site| view.domain_name(site)).collect();
        match domains.is_empty() {
            true => self.describe_rule(role),
            false => format!("{}: {}", self.describe_rule(role), Vec::from_iter(domains).join(", ")),
        }
    }

    fn describe_rule(&self, role: Role) -> String {
        let rule = &self.rules[role.rule];
        let key = self.views[rule.view].key();
        match (&rule.constraint, role.enforces) {
            (Constraint::Spread { spread, .. }, true) => {
                format!(
                    "its topology spread over {key} (maxSkew {}) allows no domain that it could launch in",
                    spread.max_skew
                )
            }
            (Constraint::Spread { .. }, false) => format!("it would break another pod's topology spread over {key}"),
            (Constraint::Apart { .. }, true) => {
                format!("its pod anti-affinity over {key} rules out every domain that it could launch in")
            }
            (Constraint::Apart { .. }, false) => {
                format!("other pods' anti-affinity over {key} rules out every domain that it could launch in")
            }
            (Constraint::Together { .. }, _) => {
                format!("its pod affinity over {key} finds no matching pod in a domain that it could launch in")
            }
        }
    }
}
