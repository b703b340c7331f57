//! Phrases that the commands share.

use anstyle::Style;
use anyhow::{Result, ensure};
use k8s_openapi::jiff::Timestamp;
use tenon_model::Snapshot;
use tenon_provider::{CPU, MEMORY, PODS, Price, Resources};

const BOLD: Style = Style::new().bold();

/// With what a terminal would obey, and not show, written out.
pub fn plain(text: &str) -> String {
    let is_unsafe =
        |letter: char| letter.is_control() || matches!(letter, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars()
        .map(|letter| if is_unsafe(letter) { letter.escape_default().to_string() } else { letter.into() })
        .collect()
}

/// Each as plain text, and ended.
pub fn lines(lines: impl IntoIterator<Item = String>) -> String {
    lines.into_iter().map(|line| plain(&line) + "\n").collect()
}

pub fn sentence(clause: &str) -> String {
    let mut letters = clause.chars();
    format!("{}{}.", letters.next().unwrap_or_default().to_uppercase(), letters.as_str())
}

pub fn cost(price: Price) -> String {
    format!("{BOLD}{price} an hour, ${:.2} a month{BOLD:#}", price.monthly())
}

pub fn require_pool(snapshot: &Snapshot, name: &str) -> Result<()> {
    let known = || Vec::from_iter(snapshot.pools.iter().map(|pool| pool.name.as_str())).join(", ");
    ensure!(snapshot.pool(name).is_some(), "there is no NodePool {name} among: {}", known());
    Ok(())
}

/// In two units, as in 5h49m.
pub fn exact_age(since: Timestamp, now: Timestamp) -> String {
    match now.duration_since(since).as_secs().max(0) {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        seconds => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
    }
}

/// The first few names, and how many more there are.
pub fn some_of(names: &[String]) -> String {
    match names.split_at_checked(3) {
        Some((shown, rest)) if !rest.is_empty() => format!("{} and {} more", shown.join(", "), rest.len()),
        _ => names.join(", "),
    }
}

/// In its largest unit that has at least two.
pub fn age(since: Timestamp, now: Timestamp) -> String {
    let seconds = now.duration_since(since).as_secs().max(0);
    let units = [(86_400, "d"), (3600, "h"), (60, "m")];
    let (length, unit) = units.into_iter().find(|(length, _)| seconds >= 2 * length).unwrap_or((1, "s"));
    format!("{}{unit}", seconds / length)
}

pub fn requests(requests: &Resources) -> String {
    let amounts = requests.iter().filter(|(name, amount)| *name != PODS && *amount > 0);
    let amounts: Vec<String> =
        amounts.map(|(name, amount)| format!("{name} {}", Resources::format_amount(name, amount))).collect();
    if amounts.is_empty() { "nothing".to_owned() } else { amounts.join(", ") }
}

/// "cpu 1500m of 2 (75%), memory ...".
pub fn usage(used: &Resources, of: &Resources) -> String {
    let share = |name: &str| {
        let percent = 100.0 * used.get(name) as f64 / of.get(name).max(1) as f64;
        let [used, of] = [used, of].map(|resources| match name {
            MEMORY => format!("{:.1}Gi", resources.memory as f64 / f64::from(1 << 30)),
            _ => Resources::format_amount(name, resources.get(name)),
        });
        format!("{name} {used} of {of} ({percent:.0}%)")
    };
    [CPU, MEMORY].map(share).join(", ")
}

/// Sets lines off as the details of the one before them.
pub fn indented(lines: impl IntoIterator<Item = String>) -> impl Iterator<Item = String> {
    lines.into_iter().map(|line| format!("  {line}"))
}
