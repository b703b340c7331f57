//! Which nodes are left to empty, and which pods a scale-down is to take.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;
use serde_json::{Value, json};
use tenon_api::keys;
use tenon_model::{ClassProblem, DeletionCost, DeletionCosts, RecentEvictions, Snapshot};
use tenon_planner::attrition::{PAUSE, Writes, next_writes, writes_within};
use tenon_planner::disruption::Reason;
use tenon_planner::{Config, Edit as NodeEdit};

use crate::fixtures::*;
use crate::world::*;

struct Fleet {
    snapshot: Snapshot,
    costs: DeletionCosts,
    config: Config,
}

/// A node of four CPUs with pods of 500m, which all belong to one ReplicaSet.
fn with_pods(name: &str, count: usize) -> Vec<Value> {
    loaded(name, M, &vec!["500m"; count])
}

fn in_zone(objects: Vec<Value>, zone: &str) -> Vec<Value> {
    (0..2).fold(objects, |objects, index| edited(objects, index, "metadata.labels.topology~kubernetes~io/zone", zone))
}

fn with_each_pod(objects: Vec<Value>, edit: impl Fn(Value) -> Value) -> Vec<Value> {
    objects.into_iter().map(|object| if object["kind"] == "Pod" { edit(object) } else { object }).collect()
}

fn spreading(objects: Vec<Value>, keys: &[&str], otherwise: &str) -> Vec<Value> {
    let constraints: Value = keys.iter().map(|key| spread("web", key, 1).set("whenUnsatisfiable", otherwise)).collect();
    with_each_pod(objects, |pod| pod.pod("topologySpreadConstraints", constraints.clone()))
}

fn marked(objects: Vec<Value>) -> Vec<Value> {
    let taints = [keys::NEXT_TO_EMPTY, keys::SPARE].map(|key| json!({"key": key, "effect": "PreferNoSchedule"}));
    let objects = edited(objects, 1, "spec.taints", json!(taints));
    let cost = json!({keys::DELETION_COST: "-64", keys::OWN_DELETION_COST: "-64"});
    with_each_pod(objects, |pod| pod.set("metadata.annotations", cost.clone()))
}

impl Fleet {
    fn in_pool(pool: Value, nodes: &[Vec<Value>], levels: &[(u64, i64)]) -> Self {
        let cluster = cluster(&[vec![pool], nodes.concat()].concat(), &[]);
        let snapshot = with_demand(cluster.snapshot(now()), levels);
        Self { snapshot, costs: cluster.deletion_costs, config: Config::new(UNHURRIED) }
    }

    fn new(nodes: &[Vec<Value>]) -> Self {
        Self::in_pool(eager(), nodes, FALLING)
    }

    fn writes(&self) -> Writes {
        next_writes(&self.snapshot, &self.costs, &self.config, |_| true)
    }

    /// `+name` for a node that becomes spare, `-name` for one that is no longer, and `~name` for any other change.
    fn taints(&self) -> Vec<String> {
        let sign = |edit: &NodeEdit| match edit {
            NodeEdit::AddTaint(taint) if taint.key == keys::SPARE => Some('+'),
            NodeEdit::RemoveTaint(taint) if taint.key == keys::SPARE => Some('-'),
            _ => None,
        };
        let name = |node: usize| &self.snapshot.nodes[node].name;
        let nodes = self.writes().nodes.into_iter();
        nodes
            .map(|(node, write)| format!("{}{}", write.edits.iter().find_map(sign).unwrap_or('~'), name(node)))
            .collect()
    }

    /// How many taints each node gets, where none has any yet.
    fn taint_counts(&self) -> Vec<usize> {
        let mut counts = vec![0; self.snapshot.nodes.len()];
        self.writes().nodes.into_iter().for_each(|(node, write)| counts[node] = write.edits.len());
        counts
    }

    /// Writes costs until none is called for, and returns the pods that have one, the first to go first.
    fn order(&mut self) -> Vec<String> {
        for _ in 0..20 {
            for (pod, cost) in self.writes().pods {
                let key = (pod.namespace.clone(), pod.name.clone());
                let before = match cost {
                    Some(cost) => self.costs.insert(key, DeletionCost::Tenons(cost)),
                    None => self.costs.remove(&key),
                };
                assert!(!matches!(before, Some(DeletionCost::Users(_))), "a user's cost on {} was changed", pod.name);
            }
        }
        assert!(self.writes().pods.is_empty(), "the costs never came to rest");
        let mut own: Vec<(i32, &String)> = (self.costs.iter())
            .filter_map(
                |((_, name), cost)| if let DeletionCost::Tenons(cost) = cost { Some((*cost, name)) } else { None },
            )
            .collect();
        own.sort();
        assert!(own.iter().all(|(cost, _)| (-1_000_000..0).contains(cost)), "{own:?}");
        own.into_iter().map(|(_, name)| name.clone()).collect()
    }

    /// The first letter of each of those pods' nodes.
    fn homes(&mut self) -> String {
        self.order().iter().map(|name| &name[..1]).collect()
    }
}

const AT_FULL_SPEED: &[(u64, i64)] = &[(240, 80), (180, 85), (120, 90), (60, 95), (0, 101)];

#[test]
fn scale_downs_take_the_least_used_node_first_and_it_is_tainted_once_the_others_could_do() {
    let rising = |nodes: &[Vec<Value>]| Fleet::in_pool(eager(), nodes, AT_FULL_SPEED);
    let mut tight = rising(&[with_pods("a", 8), with_pods("b", 3), with_pods("c", 7)]);
    assert_eq!((tight.homes(), tight.taints()), ("bbbccc".into(), vec!["~b".into(), "~c".into()]));
    assert_eq!(rising(&[with_pods("a", 6), with_pods("b", 3), with_pods("c", 7)]).taints(), ["~a", "+b"]);
    assert_eq!(rising(&[with_pods("a", 8), marked(with_pods("b", 3))]).taints(), ["-b"]);
}

#[test]
fn the_next_node_is_tainted_early_once_demand_falls_or_its_rise_slows() {
    let tight = [with_pods("a", 8), with_pods("b", 3), with_pods("c", 7)];
    for levels in [FALLING, SLOWING] {
        assert_eq!(Fleet::in_pool(eager(), &tight, levels).taints(), ["~c", "+b"]);
    }
    // A lone node stands in for no other.
    assert_eq!(Fleet::new(&[with_pods("a", 1)]).taints(), [""; 0]);
}

#[test]
fn of_the_spare_nodes_those_with_little_left_get_one_more_taint() {
    assert_eq!(Fleet::new(&[with_pods("a", 1), with_pods("b", 3), with_pods("c", 4)]).taint_counts(), [3, 2, 0]);
}

#[test]
fn in_a_trend_new_pods_fill_the_gaps_at_the_back_of_the_line_before_those_behind_the_spare_nodes() {
    let nodes = [("a", 6), ("b", 7), ("c", 7), ("d", 7), ("e", 8)].map(|(name, pods)| with_pods(name, pods));
    assert_eq!(Fleet::new(&nodes).taint_counts(), [2, 1, 1, 0, 0]);
    assert_eq!(Fleet::new(&nodes[..3]).taint_counts(), [2, 1, 0]);
    assert_eq!(Fleet::in_pool(eager(), &nodes, AT_FULL_SPEED).taint_counts(), [1, 1, 0, 0, 0]);
    let at_rest = &[(9000, 101), (8940, 95)];
    assert_eq!(Fleet::in_pool(eager(), &nodes, at_rest).taint_counts(), [0; 5]);
    // The last node with room for a pod that has a preference stays untainted.
    let fuller = [("a", 6), ("b", 7), ("c", 7), ("d", 8), ("e", 8)].map(|(name, pods)| with_pods(name, pods));
    assert_eq!(Fleet::new(&[spreading(fuller.concat(), &[TYPE], "ScheduleAnyway")]).taint_counts(), [2, 1, 0, 0, 0]);
}

/// Whether a scale-down takes first from a node with so many pods, which last changed so many seconds ago.
fn is_worn_down(disruption: Value, pods: usize, quiet: u64, edit: impl FnOnce(&mut Fleet)) -> bool {
    let pool = eager().set("spec.disruption", disruption).set("spec.disruption.consolidateAfter", "30s");
    let mut fleet = Fleet::in_pool(pool, &[with_pods("a", pods), with_pods("b", 4), with_pods("c", 6)], FALLING);
    fleet.snapshot.nodes[0].pods_changed = Some(now() - std::time::Duration::from_secs(quiet));
    edit(&mut fleet);
    fleet.homes().starts_with('a')
}

#[test]
fn a_nearly_empty_spare_node_is_left_to_settle_until_a_move_has_had_its_chance() {
    assert_eq!([0, 39, 40].map(|quiet| is_worn_down(json!({}), 2, quiet, |_| ())), [false, false, true]);
    assert!(is_worn_down(json!({}), 3, 0, |_| ()));
}

#[test]
fn one_that_no_move_could_take_is_worn_down_to_the_end() {
    assert!(is_worn_down(json!({"consolidationPolicy": "WhenEmpty"}), 2, 0, |_| ()));
    assert!(is_worn_down(json!({"budgets": [{"nodes": "0", "reasons": ["Underutilized"]}]}), 2, 0, |_| ()));
    assert!(is_worn_down(json!({}), 2, 0, |fleet| fleet.config.eviction_price = 1.0));
    let protect = |fleet: &mut Fleet| {
        Arc::make_mut(&mut fleet.snapshot.nodes[0].pods[0]).protected_until = Some(k8s_openapi::jiff::Timestamp::MAX);
    };
    assert!(is_worn_down(json!({}), 2, 0, protect));
}

#[test]
fn a_node_with_all_of_a_small_workload_or_a_pod_that_has_just_moved_stands_further_back() {
    let small = loaded("a", M, &["200m", "200m", "500m"]);
    assert!(Fleet::new(&[small, with_pods("b", 4), with_pods("c", 8)]).homes().starts_with('b'));
    let mut fleet = Fleet::new(&[with_pods("a", 3), with_pods("b", 4), with_pods("c", 8)]);
    let (pod, mut evictions) = (Arc::make_mut(&mut fleet.snapshot.nodes[0].pods[0]), RecentEvictions::default());
    pod.created = now();
    evictions.note(pod, now());
    fleet.snapshot.pools[0].evictions = Arc::new(evictions);
    assert!(fleet.homes().starts_with('b'));
}

#[test]
fn a_node_that_could_not_empty_by_itself_stands_further_back() {
    let lone = [with_pods("a", 3), vec![owned_by(replica("a-lone", "100m", "a"), "StatefulSet", "db")]].concat();
    let protected = edited(with_pods("b", 1), 1, "metadata.annotations.karpenter~sh/do-not-disrupt", "true");
    assert!(Fleet::new(&[lone, protected, with_pods("c", 4)]).homes().starts_with('c'));
}

#[test]
fn nothing_is_written_until_demand_shifts_and_a_restart_takes_nothing_back() {
    let is_quiet = |fleet: Fleet| fleet.writes().nodes.is_empty() && fleet.writes().pods.is_empty();
    assert!(is_quiet(Fleet::in_pool(eager(), &[with_pods("a", 4), with_pods("b", 2)], &[(600, 3)])));
    assert!(is_quiet(Fleet::in_pool(eager(), &[with_pods("a", 4), marked(with_pods("b", 3))], &[])));
}

#[test]
fn marks_stay_while_a_restarted_controller_has_yet_to_resolve_the_class() {
    let mut fleet = Fleet::in_pool(eager(), &[with_pods("a", 4), marked(with_pods("b", 3))], &[]);
    let pool = &mut fleet.snapshot.pools[0];
    (pool.instance_types, pool.class_problem) = (Arc::default(), Some(ClassProblem::Unresolved.describe("default")));
    assert_eq!((fleet.taints(), fleet.writes().pods.len()), (vec![], 0));
}

#[test]
fn where_it_is_off_or_only_reports_it_takes_back_its_marks_and_makes_none() {
    let nodes = [with_pods("a", 3), marked(with_pods("b", 2)), with_pods("c", 1)];
    let mut fleets = [eager(), eager(), eager(), eager().set("spec.disruption.consolidateAfter", "Never")]
        .map(|pool| Fleet::in_pool(pool, &nodes, FALLING));
    fleets[0].config.attrition = false;
    fleets[1].config.policy.report_only = vec![Reason::Underutilized];
    fleets[2].config.policy.report_only = vec![Reason::Empty];
    for mut fleet in fleets {
        assert_eq!((fleet.taints(), fleet.homes()), (vec!["-b".into()], String::new()));
    }
}

#[test]
fn a_users_cost_on_one_pod_leaves_the_whole_workload_to_them() {
    for annotations in [
        json!({keys::DELETION_COST: "0"}),
        json!({keys::DELETION_COST: "often"}),
        json!({keys::DELETION_COST: "7", keys::OWN_DELETION_COST: "-64"}),
    ] {
        let ranked = edited(with_pods("a", 5), 2, "metadata.annotations", annotations);
        assert_eq!(Fleet::new(&[ranked, marked(with_pods("b", 2))]).homes(), "");
    }
}

#[test]
fn its_own_cost_does_not_make_a_pod_cheaper_to_evict() {
    let theirs = edited(with_pods("b", 1), 2, "metadata.annotations", json!({keys::DELETION_COST: "-64"}));
    let fleet = Fleet::new(&[marked(with_pods("a", 1)), theirs]);
    assert_eq!(fleet.snapshot.nodes.iter().map(|node| node.pods[0].deletion_cost).collect::<Vec<_>>(), [0, -64]);
}

#[test]
fn a_zone_keeps_its_last_pod_and_room_for_one_that_prefers_it() {
    let mut fleet = Fleet::new(&[with_pods("a", 5), in_zone(with_pods("b", 2), "us-east-1b")]);
    assert_eq!((fleet.homes(), fleet.taints()), ("baa".into(), vec![]));
    let beside_a_full_node = [with_pods("a", 8), with_pods("b", 0)];
    assert_eq!(Fleet::new(&beside_a_full_node).taints(), ["+b"]);
    assert_eq!(Fleet::new(&[spreading(beside_a_full_node.concat(), &[TYPE], "ScheduleAnyway")]).taints(), [""; 0]);
    // The zone that has none of its pods yet is the one that it wants most.
    let elsewhere = spreading(in_zone(loaded("c", M, &["1"]), "us-east-1b"), &[ZONE], "ScheduleAnyway");
    assert_eq!(Fleet::new(&[beside_a_full_node.concat(), elsewhere]).taints(), [""; 0]);
}

#[test]
fn a_zone_keeps_no_room_for_a_pod_that_belongs_in_another_or_fits_in_no_other() {
    let is_spare_beside = |pods: usize| {
        let elsewhere = in_zone(loaded("c", L, &vec!["500m"; pods]), "us-east-1b");
        let nodes = [with_pods("a", 8), with_pods("b", 0), elsewhere].concat();
        Fleet::new(&[spreading(nodes, &[ZONE], "ScheduleAnyway")]).taints() == ["+b"]
    };
    assert_eq!([7, 8, 9, 16].map(is_spare_beside), [true, true, false, true]);
}

#[test]
fn taints_never_send_the_next_pod_of_a_spread_to_a_fuller_zone() {
    const SIZES: [(&str, i64); 3] = [("300m", 300), ("700m", 700), ("1500m", 1500)];
    let mut tainted = 0;
    for seed in 0..150 {
        let mut rng = Rng::with_seed(seed);
        let mut draw = || {
            let (mut sizes, mut free) = (Vec::new(), 4000);
            for size in (0..rng.usize(..9)).map(|_| SIZES[rng.usize(..3)]).collect::<Vec<_>>() {
                if size.1 <= free {
                    sizes.push(size.0);
                    free -= size.1;
                }
            }
            (sizes, free)
        };
        let nodes: Vec<(Vec<&str>, i64)> = (0..10).map(|_| draw()).collect();
        let objects = nodes.iter().enumerate().map(|(index, (sizes, _))| {
            let node =
                in_zone(loaded(&format!("n{index}"), M, sizes), ["us-east-1a", "us-east-1b", "us-east-1c"][index % 3]);
            with_each_pod(node, |pod| {
                let app = pod["metadata"]["ownerReferences"][0]["name"].as_str().unwrap().to_owned();
                let wish = spread(&app, ZONE, 1).set("whenUnsatisfiable", "ScheduleAnyway");
                pod.set("metadata.labels.app", app).pod("topologySpreadConstraints", json!([wish]))
            })
        });
        let taints = Fleet::new(&Vec::from_iter(objects)).taint_counts();
        tainted += taints.iter().filter(|count| **count > 0).count();
        for (size, millicores) in SIZES {
            let pods_in = |zone: usize| {
                nodes.iter().skip(zone).step_by(3).flat_map(|(sizes, _)| sizes).filter(|it| **it == size).count()
            };
            let fitting = || (0..10).filter(|index| nodes[*index].1 >= millicores);
            let chosen = fitting().map(|index| (taints[index], pods_in(index % 3))).min().map(|(_, pods)| pods);
            assert_eq!(chosen, fitting().map(|index| pods_in(index % 3)).min(), "seed {seed}, {size}");
        }
    }
    assert!(tainted > 300, "{tainted}");
}

#[test]
fn a_scale_down_that_follows_the_costs_never_widens_a_spread() {
    for seed in 0..40 {
        let (mut rng, mut counts) = (Rng::with_seed(seed), BTreeMap::<char, usize>::new());
        let node = |index: usize| {
            let (zone, pods) = (['a', 'b', 'c'][index % 3], rng.usize(1..=8));
            *counts.entry(zone).or_default() += pods;
            in_zone(with_pods(&format!("{zone}{index}"), pods), &format!("us-east-1{zone}"))
        };
        let nodes: Vec<Value> = (0..7).flat_map(node).collect();
        let keys = [&[ZONE][..], &[ZONE, HOSTNAME], &[HOSTNAME, ZONE]][seed as usize % 3];
        let order =
            Fleet::new(&[spreading(nodes, keys, ["DoNotSchedule", "ScheduleAnyway"][seed as usize % 2])]).order();
        assert_eq!(order.len(), counts.values().sum::<usize>().div_ceil(3));
        for zone in order.iter().flat_map(|name| name.chars().next()) {
            assert_eq!(Some(&counts[&zone]), counts.values().max(), "seed {seed}: {order:?}");
            *counts.get_mut(&zone).unwrap() -= 1;
        }
    }
}

#[test]
fn a_pass_makes_a_bounded_number_of_writes_and_passes_over_pods_that_refuse_them() {
    let fleet = Fleet::new(&(0..60).map(|index| with_pods(&format!("n{index}"), 3)).collect::<Vec<_>>());
    let first = fleet.writes();
    assert_eq!((first.nodes.len(), first.pods.len()), (10, 40));
    let is_untried = |pod: &tenon_model::Pod| first.pods.iter().all(|(tried, _)| tried.uid != pod.uid);
    assert_eq!(next_writes(&fleet.snapshot, &fleet.costs, &fleet.config, is_untried).pods.len(), 20);
    let of_two = writes_within(2 * PAUSE, &fleet.snapshot, &fleet.costs, &fleet.config, |_| true);
    assert_eq!((of_two.nodes.len(), of_two.pods.len()), (20, 60));
}
