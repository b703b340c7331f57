//! The report's page in a real browser: `make test-page`.

use std::path::Path;
use std::process::Command;

use crate::estate::{ODD, estate};
use crate::report::report;

/// Shows the page in a frame of this width, and then writes down what the browser made of it.
const FRAME: &str = r#"<body style="margin: 0"><iframe src="report.html" style="border: 0; width: WIDTHpx; height: 1700px" onload="
  const page = this.contentDocument, all = selector => [...page.querySelectorAll(selector)];
  document.title = JSON.stringify([...new TextEncoder().encode(JSON.stringify({
    title: page.title, scripts: page.scripts.length, overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    names: all('#rows tbody th').map(cell => cell.textContent), bars: all('.bar i').filter(bar => bar.offsetWidth > 0).length,
  }))])"></iframe>"#;

fn chromium(dir: &Path, flags: &[String]) -> String {
    let quiet = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                 --disable-component-update --disable-sync --allow-file-access-from-files --hide-scrollbars";
    let is_root = std::os::unix::fs::MetadataExt::uid(&dir.metadata().unwrap()) == 0;
    let output = Command::new("chromium")
        .args(quiet.split_whitespace().chain(is_root.then_some("--no-sandbox")))
        .arg(format!("--user-data-dir={}", dir.join("profile").display()))
        .args(flags)
        .arg(format!("file://{}", dir.join("frame.html").display()))
        .output()
        .expect("chromium is missing: run `make test-page`");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
#[ignore = "needs a browser: make test-page"]
fn odd_names_are_shown_as_text_and_nothing_overflows_wide_or_narrow() {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("report.html"), report(&estate(), &["--by=label:team", "-o=html"]).stdout).unwrap();
    for width in [1200, 360] {
        std::fs::write(dir.path().join("frame.html"), FRAME.replace("WIDTH", &width.to_string())).unwrap();
        let dom = chromium(dir.path(), &["--dump-dom".to_owned()]);
        let encoded = dom.split_once("<title>").unwrap().1.split_once("</title>").unwrap().0;
        let seen: serde_json::Value =
            serde_json::from_slice(&serde_json::from_str::<Vec<u8>>(encoded).unwrap()).unwrap();
        assert_eq!(
            (&seen["title"], &seen["scripts"], &seen["overflow"]),
            (&"What this cluster's nodes cost".into(), &0.into(), &0.into())
        );
        assert!(seen["names"].as_array().unwrap().contains(&ODD.into()) && seen["bars"].as_u64() >= Some(7), "{seen}");
        let picture = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("report-{width}.png"));
        chromium(
            dir.path(),
            &[format!("--screenshot={}", picture.display()), format!("--window-size={},1700", width.max(500))],
        );
        println!("{}", picture.display());
    }
}
