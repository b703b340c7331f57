//! The report as a table, as CSV and as a page. In each, names from the cluster stay text.

use anyhow::Result;
use minijinja::Environment;

use super::figures::{Cents, Figures, Report};
use crate::cli::table::{aligned, count};
use crate::cli::words::{lines, some_of};

const MOST_FIXES: usize = 10;

/// "-$1,234.50".
fn dollars(Cents(cents): Cents) -> String {
    let whole: Vec<char> = (cents.unsigned_abs() / 100).to_string().chars().collect();
    let groups: Vec<String> = whole.rchunks(3).rev().map(String::from_iter).collect();
    format!("{}${}.{:02}", if cents < 0 { "-" } else { "" }, groups.join(","), cents.unsigned_abs() % 100)
}

fn amounts(figures: Figures) -> [Cents; 4] {
    [figures.today, figures.with_tenon, figures.saving, figures.blocked]
}

pub fn table(report: &Report) -> String {
    let row = |name: &str, figures, causes| {
        [name.to_owned()].into_iter().chain(amounts(figures).map(dollars)).chain([causes]).collect()
    };
    let rows = report.rows.iter().map(|line| row(&line.name, line.figures, some_of(&line.blocked_by)));
    let header = [&report.by.to_uppercase(), "TODAY", "WITH TENON", "SAVING", "BLOCKED", "BLOCKED BY"];
    let table = aligned(&header, 1..5, rows.chain([row("Total", report.total, String::new())]));
    let Figures { today, saving, blocked, .. } = report.total;
    let percent = 100.0 * saving.0 as f64 / today.0.max(1) as f64;
    let (before, after) = (count(report.nodes, "node"), report.nodes_with_tenon);
    let estimate = if report.prices_are_estimates { ", at estimated prices" } else { "" };
    let uses =
        report.uses.iter().map(|it| format!("{} {}", it.name.trim_matches(['(', ')']), dollars(it.figures.today)));
    let mut said = vec![
        format!("Dollars a month{estimate}. Today they go to {}.", Vec::from_iter(uses).join(", ")),
        match saving.0 {
            0 => "As things are set, repacking would save nothing.".to_owned(),
            _ => format!("Repacking {before} into {after} would save {} a month, or {percent:.0}%.", dollars(saving)),
        },
    ];
    said.extend((blocked.0 > 0).then(|| format!("A saving of {} is blocked:", dollars(blocked))));
    let fixes = report.fixes.iter().take(MOST_FIXES);
    said.extend(
        fixes.map(|fix| format!("  {} by {}, on {}", dollars(fix.blocked), fix.cause, count(fix.nodes.len(), "node"))),
    );
    format!("{table}\n{}", lines(said))
}

/// A spreadsheet takes a cell that starts with one of these for a formula.
fn inert(text: &str) -> String {
    let is_formula = text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']);
    format!("{}{text}", if is_formula { "'" } else { "" })
}

/// It has no total, so that a column's sum is right.
pub fn csv(report: &Report) -> Result<String> {
    let mut sheet = csv::Writer::from_writer(Vec::new());
    sheet.write_record([&inert(&report.by), "today", "with_tenon", "saving", "blocked", "blocked_by"])?;
    for line in &report.rows {
        let amounts = amounts(line.figures).map(|cents| format!("{:.2}", cents.0 as f64 / 100.0));
        sheet
            .write_record([inert(&line.name)].into_iter().chain(amounts).chain([inert(&line.blocked_by.join("; "))]))?;
    }
    Ok(String::from_utf8(sheet.into_inner()?)?)
}

pub fn html(report: &Report) -> Result<String> {
    let mut templates = Environment::new();
    templates.add_filter("dollars", |amount: f64| dollars(Cents((amount * 100.0).round() as i64)));
    templates
        .add_filter("percent_of", |part: f64, whole: f64| format!("{:.1}", 100.0 * part.max(0.0) / whole.max(0.01)));
    // The name's ending has every value escaped.
    Ok(templates.render_named_str("report.html", include_str!("page.html"), report)? + "\n")
}
