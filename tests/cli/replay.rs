//! `tenon replay`.

use serde_json::{Value, json};

use crate::fixtures::*;
use crate::{Run, tenon};

const HEADER: &str = "name,start_s,end_s,cpu_milli,memory_mib,replicas,spread,version,job\n";

fn replay_with(table: &[u8], flags: &[&str]) -> Run {
    let pool = pool("default").set("spec.disruption", json!({"consolidateAfter": "30s"}));
    let manifests = list(&[class(), pool, daemon_set("agent", "500m")]);
    let common = ["replay", "-f", "in.json", "--catalog", CATALOG, "--time-limit=0s", "-o", "json"];
    tenon(&[("in.json", manifests.as_bytes()), ("load.csv", table)], &[&common, flags].concat())
}

fn replay(rows: &str) -> Run {
    replay_with(format!("{HEADER}{rows}").as_bytes(), &["--load=load.csv"])
}

fn figure(figures: &Value, name: &str) -> f64 {
    figures[name].as_f64().unwrap()
}

#[test]
fn a_steady_load_costs_its_plan_and_a_job_its_time() {
    let steady = replay("web,0,3600,500,100,3,,,\n").json();
    assert_eq!(["meanPricePerHour", "launches", "evictions"].map(|name| figure(&steady, name)), [1.0, 0.0, 0.0]);
    assert_eq!(figure(&steady, "meanFreshPricePerHour"), 1.0);

    // Its node boots for 45 s, runs it for half an hour, and stays empty for 30 s.
    let with_job = replay("web,0,3600,500,100,3,,,\nbatch,600,2400,3000,100,,,,yes\n").json();
    let seconds = (figure(&with_job, "meanPricePerHour") - 1.0) / 2.0 * 3600.0;
    assert!((1875.0..1905.0).contains(&seconds), "{with_job}");
    assert!((46.0..50.0).contains(&figure(&with_job, "podSecondsWaiting")), "{with_job}");
    assert_eq!(["finalPricePerHour", "launches"].map(|name| figure(&with_job, name)), [1.0, 1.0]);
}

#[test]
fn the_pods_of_a_tight_plan_are_steered_to_their_nodes() {
    // Left to the scheduler, the small pods would take room on both nodes, and the large one would need a third.
    let figures = replay("small,0,600,500,100,32,,,\nlarge,0,600,15000,100,,,,\n").json();
    let [bill, fresh] = ["meanPricePerHour", "meanFreshPricePerHour"].map(|name| figure(&figures, name));
    assert_eq!((bill, figure(&figures, "mostNodes")), (fresh, 2.0), "{figures}");
}

#[test]
fn a_scale_down_is_consolidated_and_a_rollout_surges_without_evictions() {
    let fallen = replay("web,0,600,500,100,28,,,\nweb,0,3600,500,100,3,,,\n").json();
    assert_eq!(["finalPricePerHour", "evictions"].map(|name| figure(&fallen, name)), [1.0, 3.0]);
    let rolled = replay("web,0,600,500,100,3,,1,\nweb,600,660,500,100,3,,2,\n").json();
    assert_eq!(["launches", "evictions"].map(|name| figure(&rolled, name)), [1.0, 0.0]);
}

#[test]
fn the_rests_of_a_long_load_slow_no_launch_no_move_and_no_attrition() {
    let rows = "web,0,9000,500,100,28,,,\nweb,0,2592000,500,100,3,,,\nbatch,20000,22000,3000,100,,,,yes\n";
    let month = replay(rows).json();
    assert_eq!(["finalPricePerHour", "evictions"].map(|name| figure(&month, name)), [1.0, 3.0]);
    assert!((46.0..50.0).contains(&figure(&month, "podSecondsWaiting")), "{month}");

    // After the first fall, a third of the pods get a cost. That is several passes' writes, and there is time for one look.
    let falls = "web,0,9000,500,100,60,,,\nweb,0,9400,500,100,540,,,\nend,2591000,2592000,500,100,,,,\n";
    let month = replay(falls).json();
    assert!(figure(&month, "attritionWrites") >= 180.0, "{month}");
}

#[test]
fn with_surge_a_lone_replica_moves_and_is_never_down() {
    let table = format!("{HEADER}web,0,600,500,100,28,,,\nlone,0,3600,500,100,,,,\n");
    let figures = |flags: &[&str]| {
        let figures = replay_with(table.as_bytes(), &[&["--load=load.csv"], flags].concat()).json();
        ["finalPricePerHour", "evictions", "loneReplicaSecondsDown"].map(|name| figure(&figures, name))
    };
    assert_eq!([figures(&[]), figures(&["--surge"])], [[1.0, 1.0, 10.0], [1.0, 1.0, 0.0]]);
}

#[test]
fn attrition_and_a_price_on_evictions_make_made_up_days_calmer() {
    let total = |flags: &[&str]| {
        let day = |seed| replay_with(b"", &[&["--length=20m", "--services=12", "--seed", seed], flags].concat()).json();
        let days = ["1", "2"].map(day);
        ["evictions", "attritionWrites", "podsWithoutNode"]
            .map(|name| days.iter().map(|it| figure(it, name)).sum::<f64>())
    };
    let (calm, eager) = (total(&[]), total(&["--attrition=off", "--look-ahead=off", "--eviction-price=0"]));
    assert!(calm[0] < eager[0] && calm[1] > 0.0, "{calm:?} {eager:?}");
    assert_eq!([calm[2], eager[1], eager[2]], [0.0; 3]);
}

#[test]
fn with_no_time_limit_a_seed_gives_the_same_figures() {
    let run = || replay_with(b"", &["--length=10m", "--services=8"]).json();
    assert_eq!(run(), run());
}

#[test]
fn a_table_as_a_spreadsheet_saves_it_gives_the_same_figures() {
    let clean = replay("web,0,900,500,100,3,required,,\nbatch,60,120,1000,100,,,,yes\n").json();
    let saved = "\u{feff}Load for March\r\n\r\nJob;Name;Start S;End-S;CPU milli;Memory MiB;Spread;Replicas;Note\r\n\
                 ;Web;0;900,0;500;100;Required;3;ours\r\n;;;;\r\nTRUE; batch ;60;120;1000;100\r\n";
    let utf16: Vec<u8> = saved.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [saved.as_bytes(), &utf16] {
        assert_eq!(replay_with(bytes, &["--load=load.csv"]).json(), clean);
    }
}

#[test]
fn a_bad_table_gives_file_line_and_cause() {
    for (rows, message) in [
        ("", "load.csv:1: no pod that runs"),
        ("web,9,3,1,1\n", "load.csv:2: end_s must be from start_s"),
        ("web,0,999999999,1,1\n", "load.csv:2: end_s must be from start_s to 31622400"),
        ("web,0,9,1,1\nweb,0,9,2,1\n", "load.csv:3: an earlier row has another workload called web"),
        ("web,0,9,1.500,1\n", "load.csv:2: cpu_milli: \"1.500\" is not a whole number"),
        ("web,0,9,,1\n", "load.csv:2: cpu_milli is empty"),
        ("web,0,9,1,1,1,zonal\n", "load.csv:2: spread: \"zonal\" is neither"),
        ("web,0,9,1,1,150001\n", "load.csv:2: the table has more than 150000 pods at once"),
    ] {
        let run = replay(rows);
        assert!(run.code == 1 && run.stderr.contains(message), "{rows}: {}", run.stderr);
    }
    let run = replay_with(b"start_s,end_s\n", &["--load=load.csv"]);
    assert!(run.stderr.contains("the header lacks the columns cpu_milli, memory_mib"), "{}", run.stderr);
}

#[test]
fn a_pod_that_fits_no_node_stops_no_other_and_shows_in_the_exit_code() {
    let run = replay("huge,0,900,99000,100\nweb,0,900,500,100\n");
    let figures = ["podsWithoutNode", "meanPricePerHour"].map(|name| figure(&run.json(), name));
    assert_eq!((run.code, figures), (3, [1.0, 1.0]));
}
