//! What format version 1 stored opens whole, and means what it meant.
//!
//! The files in `format-1` are that release's own output, from a sandbox under the AWS provider:
//! `kubectl get`, `tenon catalog` and the instances' tags. Never edit them. The tags are read by a
//! test of `tenon-aws`.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use kube::ResourceExt;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tenon::api::{EC2NodeClass, NodeClaim, NodePool, NodeProfile};
use tenon::cluster::files::{self, Source};
use tenon::cluster::{Node, Room, Snapshot, Stage};
use tenon::planner::disruption::{self, Settings, Step};
use tenon::planner::{self, Options};
use tenon_ec2::Catalog;

const OBJECTS: &str = include_str!("format-1/objects.json");
const CAPTURED_AT: &str = "2026-12-27T07:57:00Z";

fn objects(kind: &str) -> Vec<Value> {
    let list: Value = serde_json::from_str(OBJECTS).unwrap();
    let found: Vec<Value> = list["items"].as_array().unwrap().iter().filter(|it| it["kind"] == kind).cloned().collect();
    assert!(!found.is_empty(), "no {kind}");
    found
}

fn catalog() -> Catalog {
    files::read_catalog(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released/format-1/catalog.csv")).unwrap()
}

fn snapshot() -> Snapshot {
    let source = Source { name: "objects.json".into(), text: OBJECTS.into() };
    let loaded = files::load(&[source], &catalog(), Default::default());
    assert_eq!(loaded.errors, []);
    loaded.cluster.snapshot(CAPTURED_AT.parse().unwrap())
}

fn node<'a>(snapshot: &'a Snapshot, claim: &str) -> &'a Node {
    snapshot.nodes.iter().find(|node| node.claim.as_ref().unwrap().name_any() == claim).unwrap()
}

/// A later release may add fields. It may lose none, other than by leaving out an empty one.
fn assert_kept(stored: &Value, read: &Value, path: &str) {
    match stored {
        Value::Object(fields) => {
            fields.iter().for_each(|(key, value)| assert_kept(value, &read[key], &format!("{path}.{key}")));
        }
        Value::Array(items) => {
            assert_eq!(items.len(), read.as_array().map_or(0, Vec::len), "{path}");
            items.iter().enumerate().for_each(|(index, item)| assert_kept(item, &read[index], path));
        }
        _ => assert!(stored == read || (stored == "" && read.is_null()), "{path}: {stored} became {read}"),
    }
}

fn assert_round_trips<K: DeserializeOwned + Serialize>(kind: &str) {
    for stored in objects(kind) {
        assert_kept(&stored, &json!(serde_json::from_value::<K>(stored.clone()).unwrap()), kind);
    }
}

#[test]
fn custom_resources_lose_no_field() {
    assert_round_trips::<NodeClaim>("NodeClaim");
    assert_round_trips::<NodePool>("NodePool");
    assert_round_trips::<NodeProfile>("NodeProfile");
    assert_round_trips::<EC2NodeClass>("EC2NodeClass");
}

#[test]
fn annotations_that_hold_json_lose_no_field() {
    let snapshot = snapshot();
    let mut compared = 0;
    let mut compare = |stored: Option<&String>, read: Value| {
        let Some(stored) = stored else { return };
        assert_kept(&serde_json::from_str(stored).unwrap(), &read, stored);
        compared += 1;
    };
    for node in &snapshot.nodes {
        let (claim, record) = (node.claim.as_ref().unwrap(), node.record.as_ref().unwrap());
        compare(claim.annotations().get("tenon.sh/setup"), json!(claim.setup()));
        compare(claim.annotations().get("tenon.sh/room"), json!(Room::of(claim)));
        compare(record.annotations.get("tenon.sh/boot"), json!(record.boot));
    }
    assert_eq!(compared, 5);
}

#[test]
fn holds_and_a_move_in_progress_are_taken_up_where_they_were() {
    let snapshot = snapshot();
    let state = |claim: &str| {
        let node = node(&snapshot, claim);
        let record = node.record.as_ref().unwrap();
        (node.stage, record.hold(), record.is_briefly_held(snapshot.now))
    };
    assert_eq!(state("stuck-ryre0qcj"), (Stage::Starting, Some("Startup"), false));
    assert_eq!(state("retiring-epqx7i9e"), (Stage::Serving, Some("Retiring"), false));
    assert_eq!(state("moving-6nw5nonv"), (Stage::Leaving, None, false));
    assert_eq!(state("moving-zaettadm"), (Stage::Serving, Some("Replacement"), true));
    let web = ["web-dpn6f5me", "web-taq5s86u"].map(state);
    assert!(web.contains(&(Stage::Serving, Some("Reboot"), true)) && web.contains(&(Stage::Serving, None, false)));
    let replaced: Vec<&str> = node(&snapshot, "moving-zaettadm").replaces().collect();
    assert_eq!(replaced, [node(&snapshot, "moving-6nw5nonv").move_id().unwrap()]);
    assert_eq!(planner::plan(&snapshot, Options::DEFAULT).nodes.len(), 0);
}

#[test]
fn an_upgrade_drifts_no_node_and_starts_no_disruption() {
    let snapshot = snapshot();
    let decisions = disruption::decide(&snapshot, Settings { settle_time: Duration::ZERO, planner: Options::DEFAULT });
    let claim = |index: usize| snapshot.nodes[index].claim.as_ref().unwrap().name_any();
    let drifted: Vec<_> =
        decisions.drift.iter().filter(|(_, drift)| drift.is_some()).map(|(it, _)| claim(*it)).collect();
    assert_eq!((decisions.drift.len(), drifted), (9, vec!["moving-6nw5nonv".to_owned()]));
    for (index, step) in &decisions.steps {
        assert!(matches!(step, Step::Report(_) | Step::Evict), "{}: {step:?}", claim(*index));
    }
}

#[test]
fn a_catalog_file_loses_no_cell() {
    let cells = |text: &str| -> Vec<BTreeMap<String, String>> {
        csv::Reader::from_reader(text.as_bytes()).deserialize().map(Result::unwrap).collect()
    };
    let (stored, written) = (cells(include_str!("format-1/catalog.csv")), cells(&catalog().to_csv(|_| false)));
    assert_eq!(stored.len(), 10);
    assert_kept(&json!(stored), &json!(written), "catalog");
}
