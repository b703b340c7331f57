//! `tenon report`, from a dump.

use serde_json::{Value, json};

use crate::estate::{ODD, estate};
use crate::fixtures::*;
use crate::world::*;
use crate::{Run, tenon};

pub fn report(objects: &[Value], flags: &[&str]) -> Run {
    let arguments = [&["report", "-f", "dump.json", "--catalog", CATALOG, "--time-limit=20s"], flags].concat();
    tenon(&[("dump.json", list(objects).as_bytes())], &arguments)
}

fn cents(figures: &Value, column: &str) -> i64 {
    (figures[column].as_f64().unwrap() * 100.0).round() as i64
}

fn assert_adds_up(report: &Value) {
    let sum =
        |list: &str, column: &str| report[list].as_array().unwrap().iter().map(|row| cents(row, column)).sum::<i64>();
    for column in ["today", "withTenon", "saving", "blocked"] {
        assert_eq!(sum("rows", column), cents(&report["total"], column), "{column} of {report}");
    }
    assert_eq!(
        [sum("uses", "today"), sum("fixes", "blocked")],
        ["today", "blocked"].map(|it| cents(&report["total"], it))
    );
}

#[test]
fn every_grouping_adds_up_to_the_same_bill_and_names_what_blocks_the_rest() {
    for by in ["pool", "Namespaces", "label:team"] {
        let report = report(&estate(), &["--by", by, "-o", "json"]).json();
        assert_adds_up(&report);
        // A core is half a dollar. The kept nodes have 24, and 20 would do beside the node in no pool.
        let expected =
            json!({"today": 23.0 * 730.0, "withTenon": 13.0 * 730.0, "saving": 10.0 * 730.0, "blocked": 2.0 * 730.0});
        assert_eq!((&report["total"], &report["pricesAreEstimates"]), (&expected, &json!(false)), "{by}");
    }
    let report = report(&estate(), &["--by", "namespace", "-o", "json"]).json();
    let row = |name: &str| report["rows"].as_array().unwrap().iter().find(|row| row["name"] == name).unwrap().clone();
    assert_eq!((&row("default")["today"], &row("(nodes in no pool)")["today"]), (&json!(1460.0), &json!(730.0)));
    assert_eq!(row("payments")["blockedBy"], json!(["PDB payments/web"]));
    assert_eq!(row("data")["blockedBy"], json!(["do-not-disrupt on data/web-14"]));
    assert!(cents(&row("shop"), "today").abs_diff(2 * cents(&row("(daemons)"), "today")) <= 2);
}

#[test]
fn rows_add_up_whatever_the_cluster() {
    for seed in 0..8 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let node = |index: usize| {
            let sizes: Vec<String> = (0..rng.usize(0..5)).map(|_| format!("{}m", rng.u32(0..490))).collect();
            let mut objects = loaded(
                &format!("n{index}"),
                [S, M, L][rng.usize(0..3)],
                &Vec::from_iter(sizes.iter().map(String::as_str)),
            );
            for pod in &mut objects[2..] {
                pod["metadata"]["namespace"] = json!(format!("team-{}", rng.u8(0..9)));
                pod["metadata"]["annotations"] =
                    json!({"karpenter.sh/do-not-disrupt": (rng.u8(0..6) == 0).to_string()});
            }
            objects
        };
        let objects = [vec![class(), eager()], (0..9).flat_map(node).collect()].concat();
        assert_adds_up(&report(&objects, &["--by", "namespace", "-o", "json"]).json());
    }
}

#[test]
fn names_stay_text_in_every_format() {
    let printed = |format: &str| report(&estate(), &["--by", "label:team", "-o", format]).stdout;
    let table = printed("table");
    assert!(table.contains(r"</script>\u{1b}[31m&amp;é") && !table.contains('\u{1b}'), "{table}");
    let sheet = printed("csv");
    let names = csv::Reader::from_reader(sheet.as_bytes()).into_records().map(|row| row.unwrap()[0].to_owned());
    assert!(Vec::from_iter(names).contains(&format!("'{ODD}")), "{sheet}");
    let page = printed("html");
    assert!(page.contains("&lt;script&gt;") && !page.contains("<script") && !page.contains("://"), "{page}");
}

#[test]
fn estimates_and_what_is_left_out_are_named() {
    let typed = |name: &str, instance_type: &str| {
        node(name, 2).set("metadata.labels.node~kubernetes~io/instance-type", instance_type)
    };
    let dump = list(&[typed("a", "m5.large"), typed("b", "z9.odd")]);
    let run = tenon(&[("dump.json", dump.as_bytes())], &["report", "-f", "dump.json"]);
    assert!(
        run.code == 0 && run.stdout.contains("$70.08") && run.stdout.contains("at estimated prices"),
        "{}",
        run.stdout
    );
    assert!(run.stderr.contains("this leaves out 1 node of a type that the catalog lacks"), "{}", run.stderr);
    for (run, cause) in
        [(report(&[pod("web", "1")], &[]), "there is no Node"), (report(&estate(), &["--by=team"]), "label:KEY")]
    {
        assert!(run.code == 1 && run.stderr.contains(cause), "{}", run.stderr);
    }
}
