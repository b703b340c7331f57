//! Reads a load from a table whose rows say when pods start and end.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use tenon_ec2::sheet::{Row, Sheet};

use super::{App, Change, Load, Spread};

const REQUIRED: [&str; 4] = ["start_s", "end_s", "cpu_milli", "memory_mib"];
const MOST_ROWS: usize = 1_000_000;
const LONGEST_SECONDS: i64 = 366 * 86_400;
/// Kubernetes itself is built for no more.
const MOST_PODS: i64 = 150_000;

struct Span {
    app: App,
    start: u64,
    end: u64,
    replicas: i64,
    version: u32,
}

/// What happens to one app at one time.
#[derive(Default)]
struct Turn {
    replicas: i64,
    version: u32,
    line: u64,
}

impl Load {
    /// An error comes with its line.
    pub fn parse(text: &str) -> Result<Self, (u64, String)> {
        let sheet = Sheet::find(text, "table", &REQUIRED)?;
        let (mut apps, mut by_name) = (Vec::<App>::new(), HashMap::new());
        let (mut turns, mut length) = (BTreeMap::<(u64, usize), Turn>::new(), 0);
        for (position, row) in sheet.rows().enumerate() {
            if position == MOST_ROWS {
                return Err((row.line, format!("the table has more than {MOST_ROWS} rows")));
            }
            let Span { app, start, end, replicas, version } = span(&row, position).map_err(|why| (row.line, why))?;
            let index = *by_name.entry(app.name.clone()).or_insert(apps.len());
            match apps.get(index) {
                None => apps.push(app),
                Some(known) if *known == app && app.runs_for.is_none() => {}
                Some(_) => return Err((row.line, format!("an earlier row has another workload called {}", app.name))),
            }
            length = length.max(end);
            let turn = turns.entry((start, index)).or_default();
            *turn = Turn { replicas: turn.replicas + replicas, version: turn.version.max(version), line: row.line };
            turns.entry((end, index)).or_default().replicas -= replicas;
        }
        if length == 0 {
            return Err((sheet.header_line(), "no pod that runs for any time follows the header".to_owned()));
        }
        let (mut changes, mut states, mut pods) = (Vec::new(), vec![(0, 0); apps.len()], 0);
        for ((at, app), turn) in turns.into_iter().filter(|((at, _), _)| *at < length) {
            let (replicas, version) = &mut states[app];
            (*replicas, *version, pods) = (*replicas + turn.replicas, turn.version.max(*version), pods + turn.replicas);
            if pods > MOST_PODS {
                return Err((turn.line, format!("the table has more than {MOST_PODS} pods at once")));
            }
            // A Job's pods end when they have run, which is later if they had to wait.
            if *replicas > 0 || apps[app].runs_for.is_none() {
                changes.push(Change {
                    at: Duration::from_secs(at),
                    app,
                    replicas: *replicas as u32,
                    version: *version,
                });
            }
        }
        Ok(Self::new(Duration::from_secs(length), apps, changes))
    }
}

fn span(row: &Row, position: usize) -> Result<Span, String> {
    row.check_width()?;
    let cell = |column: &str| row.cell(column).unwrap_or_default().to_lowercase();
    if let Some(column) = REQUIRED.into_iter().find(|column| cell(column).is_empty()) {
        return Err(format!("{column} is empty"));
    }
    let (start, end) = (row.count("start_s", 0)?, row.count("end_s", 0)?);
    if end < start || end > LONGEST_SECONDS {
        return Err(format!("end_s must be from start_s to {LONGEST_SECONDS}, in seconds from the table's start"));
    }
    let name = Some(cell("name")).filter(|name| !name.is_empty()).unwrap_or_else(|| format!("row.{position}"));
    let spread = match cell("spread").as_str() {
        "" => None,
        "required" => Some(Spread::Required),
        "preferred" => Some(Spread::Preferred),
        other => return Err(format!("spread: {other:?} is neither required nor preferred")),
    };
    let runs_for = row.flag("job", false)?.then(|| Duration::from_secs(end.abs_diff(start)));
    let (millicores, mib, gpus) = (row.count("cpu_milli", 0)?, row.count("memory_mib", 0)?, row.count("gpus", 0)?);
    Ok(Span {
        app: App { name, millicores, mib, gpus, spread, runs_for, ..App::default() },
        start: start.unsigned_abs(),
        end: end.unsigned_abs(),
        replicas: if cell("replicas").is_empty() { 1 } else { row.count("replicas", 1)? },
        version: row.count("version", 0)? as u32,
    })
}
