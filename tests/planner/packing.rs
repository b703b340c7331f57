use fastrand::Rng;
use serde_json::{Value, json};
use tenon_ec2::Catalog;
use tenon_planner as planner;

use crate::fixtures::*;
use crate::world::*;

#[test]
fn at_equal_price_fewer_nodes_win() {
    assert_eq!(plan(&[deployment("web", 32, "1")]).types(), [XL, XL]);
}

#[test]
fn the_solver_beats_the_greedy_answer_on_mixed_services() {
    let mut rng = Rng::with_seed(1);
    let mut objects = heavy_daemons();
    for index in 0..8 {
        let cpu = [250, 500, 1000, 2000, 4000][rng.usize(..5)];
        objects.push(with_memory(
            deployment(&format!("app-{index}"), rng.u32(5..60), &format!("{cpu}m")),
            &format!("{}Mi", cpu << rng.u32(0..4)),
        ));
    }
    let planned = Planned::of(snapshot_with(&Catalog::built_in().unwrap(), &objects));
    let greedy = planner::plan(&planned.snapshot, UNHURRIED.greedy());
    assert_eq!(greedy.price(), planned.plan.greedy_price);
    assert!(planned.plan.price() < greedy.price());
    assert!(f64::from(planned.plan.lower_bound) > 0.95 * planned.price());
}

#[test]
fn many_deployments_with_rules_come_close_to_their_bound() {
    let deployments = (1..=90).map(|rank| {
        let name = format!("app-{rank}");
        deployment(&name, 3 + 300 / rank, ["250m", "500m", "1500m"][rank as usize % 3])
            .pod("topologySpreadConstraints", json!([spread(&name, ZONE, 1), spread(&name, HOSTNAME, 2)]))
    });
    let planned = plan(&deployments.chain([daemon_set("agent", "300m")]).collect::<Vec<_>>());
    assert_eq!((planned.unplaced(), planned.plan.rejected.len()), (vec![], 0));
    let (bound, greedy) = (f64::from(planned.plan.lower_bound), f64::from(planned.plan.greedy_price));
    assert!(planned.price() < greedy && bound > 0.92 * planned.price(), "{bound}, {}, {greedy}", planned.price());
}

/// A few types and a few pods, in whole CPUs and GiB.
struct Case {
    /// CPUs, GiB and price.
    types: Vec<(u32, u32, u32)>,
    pods: Vec<Pod>,
    daemon_cpus: u32,
}

#[derive(Clone, Copy)]
struct Pod {
    cpus: u32,
    gib: u32,
    /// A type that it refuses.
    avoids: Option<usize>,
    holds_port: bool,
}

impl Case {
    fn random(rng: &mut Rng) -> Self {
        let mut types: Vec<_> =
            (0..rng.usize(1..5)).map(|_| (rng.u32(2..14), rng.u32(2..20), rng.u32(2..30))).collect();
        // Something that holds any one pod.
        types.push((12, 16, rng.u32(10..40)));
        let mut pods = Vec::new();
        while pods.len() < 6 {
            let avoids = (rng.u32(..4) == 0).then(|| rng.usize(..types.len() - 1));
            let pod = Pod { cpus: rng.u32(1..7), gib: rng.u32(0..10), avoids, holds_port: rng.u32(..6) == 0 };
            pods.extend(std::iter::repeat_n(pod, rng.usize(1..4)));
        }
        Self { types, pods, daemon_cpus: rng.u32(0..2) }
    }

    fn catalog(&self) -> Catalog {
        let template = fixture_catalog().shapes[0].clone();
        let shape = |(index, (cpus, gib, price)): (usize, &(u32, u32, u32))| tenon_ec2::Shape {
            name: format!("t1.{index}"),
            vcpu: i64::from(*cpus),
            memory_mib: (f64::from(gib * 1024) / 0.925) as i64 + 2,
            on_demand: f64::from(*price).into(),
            ..template.clone()
        };
        Catalog { shapes: self.types.iter().enumerate().map(shape).collect() }
    }

    fn objects(&self) -> Vec<Value> {
        let mut objects = vec![class(), pool("default"), daemon_set("agent", &self.daemon_cpus.to_string())];
        for (index, spec) in self.pods.iter().enumerate() {
            let mut pod = with_memory(pod(&format!("pod-{index}"), &spec.cpus.to_string()), &format!("{}Gi", spec.gib));
            if let Some(avoided) = spec.avoids {
                pod = pod.requiring(TYPE, "NotIn", &[&format!("t1.{avoided}")]);
            }
            objects.push(if spec.holds_port {
                pod.pod("containers.0.ports", json!([{"containerPort": 80, "hostPort": 80}]))
            } else {
                pod
            });
        }
        objects
    }

    /// Tries every way of splitting the pods between nodes.
    fn optimum(&self) -> u32 {
        let one_node = |set: usize| {
            let pods =
                || self.pods.iter().enumerate().filter(move |(index, _)| set >> index & 1 == 1).map(|(_, pod)| pod);
            let holds = |(index, (cpus, gib, _)): &(usize, &(u32, u32, u32))| {
                pods().map(|pod| pod.cpus).sum::<u32>() + self.daemon_cpus <= *cpus
                    && pods().map(|pod| pod.gib).sum::<u32>() <= *gib
                    && pods().all(|pod| pod.avoids != Some(*index))
                    && pods().filter(|pod| pod.holds_port).count() <= 1
            };
            self.types.iter().enumerate().filter(holds).map(|(_, (.., price))| *price).min().unwrap_or(1_000_000)
        };
        let mut best = vec![0];
        for set in 1..1 << self.pods.len() {
            let splits = (1..set).filter(|part| part & set == *part).map(|part| best[part] + best[set ^ part]);
            best.push(splits.fold(one_node(set), u32::min));
        }
        *best.last().unwrap()
    }
}

#[test]
fn the_bound_and_the_plan_bracket_exhaustive_search() {
    let (cases, mut optimal) = (300, 0);
    for seed in 0..cases {
        let case = Case::random(&mut Rng::with_seed(seed));
        let planned = Planned::of(snapshot_with(&case.catalog(), &case.objects()));
        let (bound, optimum) = (f64::from(planned.plan.lower_bound), f64::from(case.optimum()));
        assert_eq!(planned.unplaced(), [], "seed {seed}");
        assert!(
            0.0 < bound && bound <= optimum && optimum <= planned.price(),
            "seed {seed}: {bound}, {optimum}, {}",
            planned.price()
        );
        optimal += u64::from(optimum == planned.price());
    }
    assert!(optimal * 100 >= cases * 95, "only {optimal} of {cases} plans were optimal");
}

#[test]
fn random_limits_and_weights_always_give_a_plan_that_the_checker_accepts() {
    let mut limited = 0;
    for seed in 0..150 {
        let mut rng = Rng::with_seed(seed);
        let case = Case::random(&mut rng);
        let mut objects = case.objects();
        objects[1] = pool("default").set("spec.limits", json!({"cpu": rng.u32(0..40), "nodes": rng.u32(0..5)}));
        objects.push(
            pool("other")
                .set("spec.weight", json!(rng.bool().then_some(5)))
                .set("spec.limits.memory", format!("{}Gi", rng.u32(0..40))),
        );
        let planned = Planned::of(snapshot_with(&case.catalog(), &objects));
        assert!(
            planned.plan.unplaced.iter().all(|unplaced| unplaced.reason.contains("exceed its limits")),
            "seed {seed}"
        );
        limited += u32::from(!planned.plan.unplaced.is_empty());
    }
    assert!((20..130).contains(&limited), "{limited} cases hit a limit");
}
