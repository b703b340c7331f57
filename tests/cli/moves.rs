//! `tenon plan` for a cluster that runs: its moves, and what an edit would do.

use serde_json::{Value, json};

use crate::estate::{estate, relabelled};
use crate::fixtures::*;
use crate::world::*;
use crate::{Run, tenon};

fn plan(objects: &[Value], edits: &[Value], flags: &[&str]) -> Run {
    let joined = |it: &Value| {
        if it["kind"] == "NodeClaim" {
            with_condition(it.clone(), "Registered", "Registered", LONG_AGO)
        } else {
            it.clone()
        }
    };
    let (dump, edits) = (list(&Vec::from_iter(objects.iter().map(joined))), list(edits));
    let arguments =
        [&["plan", "-f", "dump.json", "-f", "edits.json", "--catalog", CATALOG, "--time-limit=20s"], flags].concat();
    tenon(&[("dump.json", dump.as_bytes()), ("edits.json", edits.as_bytes())], &arguments)
}

fn moves(objects: &[Value], edits: &[Value]) -> Value {
    let moves = plan(objects, edits, &["--moves", "-o", "json"]).json();
    assert_eq!(moves["settled"], true, "{moves}");
    moves
}

fn each(moves: &Value, list: &str, field: &str) -> Value {
    let mut values = Vec::from_iter(moves[list].as_array().unwrap().iter().map(|item| item[field].clone()));
    values.sort_by_key(Value::to_string);
    values.into()
}

fn small(more: &[Value]) -> Vec<Value> {
    [&[class(), eager()], &*loaded("a", S, &["1800m"]), more].concat()
}

#[test]
fn the_moves_name_what_goes_what_is_evicted_and_what_is_blocked() {
    let moves = moves(&estate(), &[]);
    assert_eq!((&moves["pricePerHour"], &moves["finalPricePerHour"]), (&json!(22.0), &json!(12.0)), "{moves}");
    assert_eq!((each(&moves, "removed", "name"), &moves["launched"]), (json!(["full", "shop"]), &json!([])));
    assert_eq!(
        (each(&moves, "evicted", "workload"), &moves["evictions"]),
        (json!(["default/web-4", "shop/web-1"]), &json!(3))
    );
    assert_eq!(each(&moves, "blocked", "node"), json!(["etl", "ledger"]));
    let text = plan(&estate(), &[], &["--moves"]).stdout;
    let parts = [
        "2 nodes to go, and 0 to launch. 3 evictions.",
        "1 of an only replica: default/web-4",
        "ledger: PDB payments/web",
        "$8760.00 a month",
    ];
    assert!(parts.iter().all(|part| text.contains(part)), "{text}");
}

#[test]
fn an_edit_drifts_nodes_and_says_why() {
    let text = plan(&estate(), &[relabelled()], &[]).stdout;
    assert!(
        text.contains("4 nodes would drift: the template of NodePool default has changed (the label cost-centre=42)."),
        "{text}"
    );
    assert!(!plan(&estate(), &[eager()], &[]).stdout.contains("would drift"));
    let moves = moves(&estate(), &[relabelled()]);
    assert_eq!(
        (each(&moves, "removed", "name"), each(&moves, "blocked", "isDue")),
        (json!(["full", "shop"]), json!([true, true]))
    );

    let imaged = edited(small(&[]), 0, "status.amis", json!([{"id": "ami-1", "requirements": []}]));
    let imaged = edited(imaged, 2, "status.imageID", "ami-1");
    let pinned = class().set("spec.amiSelectorTerms.0.alias", "al2023@v20260101");
    assert_eq!(each(&self::moves(&imaged, &[pinned]), "drift", "reason"), json!(["AMIDrift"]));
    assert_eq!(self::moves(&imaged, &[class()])["removed"], json!([]));
}

#[test]
fn moves_wait_for_a_budget_or_a_pause_to_end() {
    let now = k8s_openapi::jiff::Timestamp::now();
    let wait = |edits: &[Value]| {
        let moves = moves(&small(&[]), edits);
        assert_eq!(each(&moves, "removed", "name"), json!(["a"]), "{moves}");
        moves["starts"].as_str().unwrap().parse::<k8s_openapi::jiff::Timestamp>().unwrap().duration_since(now).as_mins()
    };
    let shut = json!([{"nodes": "0", "schedule": now.strftime("%-M %-H * * *").to_string(), "duration": "5h"}]);
    let until = now + std::time::Duration::from_secs(7200);
    let pause = object("tenon.sh/v1alpha1", "Pause", "p").set("spec.until", until.strftime("%FT%TZ").to_string());
    assert!(wait(&[relabelled()]) < 5);
    assert!((298..305).contains(&wait(&[relabelled().set("spec.disruption.budgets", shut)])));
    assert!((119..125).contains(&wait(&[relabelled(), pause])));
}

#[test]
fn a_new_daemon_set_has_a_price_and_names_the_pods_that_move() {
    let moves = moves(&small(&[]), &[daemon_set("security", "500m")]);
    assert_eq!(
        (&moves["finalPricePerHour"], each(&moves, "evicted", "pods")),
        (&json!(2.0), json!([["a-0"]])),
        "{moves}"
    );
    let blocked = self::moves(&small(&[pdb_with("web", 1, 1, 1)]), &[daemon_set("security", "500m")]);
    assert_eq!(
        (&blocked["finalPricePerHour"], each(&blocked, "blocked", "isDue")),
        (&json!(1.0), json!([true])),
        "{blocked}"
    );
}

#[test]
fn pods_with_volumes_rules_and_profiles_move_too() {
    let [volume, claim] = bound_volume("data", Some("us-east-1b"));
    let stateful = mounting(owned_by(replica("db-0", "1", "a"), "StatefulSet", "db"), "data").set("metadata.uid", "db");
    let apart =
        |name: &str| apart(replica(name, "1", name), term("web", HOSTNAME)).set("metadata.uid", format!("of-{name}"));
    let gated = profile_with(json!({"nodePools": ["default"], "gates": [{"daemonSet": "default/cni"}]}));
    let objects =
        [class(), eager(), gated, volume, claim, stateful.set("metadata.labels.app", "db"), apart("a"), apart("b")];
    let moves = moves(&[&objects[..], &priced("a", XL), &priced("b", XL)].concat(), &[]);
    assert_eq!((&moves["finalPricePerHour"], &moves["unplaced"]), (&json!(2.0), &json!([])), "{moves}");
}

#[test]
fn pods_that_wait_get_their_nodes_or_a_reason() {
    let run = plan(&small(&[]), &[deployment("api", 3, "2"), pod("huge", "99")], &["--moves", "-o", "json"]);
    let moves = run.json();
    assert_eq!(
        (run.code, &moves["finalPricePerHour"], each(&moves, "unplaced", "name")),
        (3, &json!(4.0), json!(["huge"])),
        "{moves}"
    );
}

#[test]
fn the_rows_of_a_plan_add_up_and_its_saving_is_split() {
    let cluster = plan(&estate(), &[], &["-o", "json"]).json()["cluster"].take();
    let sum = |list: &str| {
        each(&cluster["fresh"], list, "pricePerHour").as_array().unwrap().iter().flat_map(Value::as_f64).sum::<f64>()
    };
    assert_eq!(cluster["fresh"]["pricePerHour"], sum("nodes") + sum("keptNodes"));
    assert_eq!(
        each(&cluster["reachable"], "keptNodes", "causes"),
        json!([["PDB payments/web"], ["do-not-disrupt on data/web-14"]])
    );
    let text = plan(&estate(), &[], &[]).stdout;
    assert!(
        text.contains("Tenon can reach $12.0000 an hour") && text.contains("ledger at $4.0000 an hour: PDB"),
        "{text}"
    );
}

#[test]
fn where_the_schedulers_ties_decide_the_bill_it_is_the_median_of_several_plays() {
    // If the pod of `a` goes to `c`, the one of `b` no longer fits there, and needs a larger node than it would.
    let outdated = |node: Vec<Value>| edited(node, 0, "metadata.annotations.tenon~sh/nodepool-digest", "1:old");
    let pool = pool("default").set("spec.disruption.budgets", json!([{"nodes": "1"}]));
    let nodes = [outdated(loaded("a", S, &["1"])), outdated(loaded("b", L, &["4"])), loaded("c", L, &["4"])];
    let objects = [vec![class(), pool], nodes.concat()].concat();
    let tied = moves(&objects, &[]);
    let bills = Vec::from_iter(tied["finalPricesPerHour"].as_array().unwrap().iter().map(|it| it.as_f64().unwrap()));
    assert!(bills.is_sorted() && (bills.len(), bills[0], bills[8]) == (9, 5.0, 6.0), "{tied}");
    assert_eq!(tied["finalPricePerHour"], bills[4]);
    assert_eq!(each(&tied, "launched", "pricePerHour"), json!([bills[4] - 4.0]));
    let text = plan(&objects, &[], &["--moves"]).stdout;
    assert!(text.contains("the median of 9 plays, which ended at $5.0000 to $6.0000 an hour"), "{text}");

    assert_eq!(moves(&estate(), &[])["finalPricesPerHour"], json!([12.0, 12.0, 12.0]));
    assert!(!plan(&estate(), &[], &["--moves"]).stdout.contains("median"));
    assert_eq!(moves(&small(&[]), &[])["finalPricesPerHour"], json!([1.0]));
}
