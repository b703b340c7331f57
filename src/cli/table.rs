//! Pieces of output for people.

use std::ops::Range;

use anstyle::{AnsiColor, Style};
use comfy_table::{CellAlignment, Table, presets};

use super::words::plain;

const BAR_WIDTH: usize = 10;
/// Daemons, workloads and waste. The shades tell them apart where there is no colour.
const SHADES: [(&str, Style); 3] =
    [("▒", AnsiColor::Yellow.on_default()), ("█", AnsiColor::Green.on_default()), ("·", Style::new().dimmed())];
pub const BAR_LEGEND: &str = "▒ daemons  █ workloads  · waste\n";

/// From the shares of a resource that daemons request, and that all pods do.
pub fn bar(of_daemons: f64, used: f64) -> String {
    let cells = |share: f64| ((share * BAR_WIDTH as f64).round() as usize).min(BAR_WIDTH);
    let widths = [cells(of_daemons), cells(used).saturating_sub(cells(of_daemons)), BAR_WIDTH - cells(used)];
    let bar: String = SHADES.iter().zip(widths).map(|((shade, _), width)| shade.repeat(width)).collect();
    format!("{bar} {:3.0}%", 100.0 * used)
}

/// Colour comes last, as its codes would count towards the columns' widths.
pub fn shaded(table: String) -> String {
    SHADES.iter().fold(table, |text, (shade, style)| text.replace(shade, &format!("{style}{shade}{style:#}")))
}

/// Plain columns in the manner of kubectl. Those from `first_number` on are aligned right.
pub fn columns(header: &[&str], first_number: usize, rows: impl Iterator<Item = Vec<String>>) -> String {
    aligned(header, first_number..header.len(), rows)
}

pub fn aligned(header: &[&str], numbers: Range<usize>, rows: impl Iterator<Item = Vec<String>>) -> String {
    let (mut table, rows) = (Table::new(), rows.map(|row| Vec::from_iter(row.iter().map(|cell| plain(cell)))));
    table.load_style(presets::NOTHING).set_header(header.iter().map(|title| plain(title))).add_rows(rows);
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 3));
        column.set_cell_alignment(if numbers.contains(&index) { CellAlignment::Right } else { CellAlignment::Left });
    }
    table.trim_fmt() + "\n"
}

/// "1 node", "2 nodes".
pub fn count(number: impl ToString, noun: &str) -> String {
    let number = number.to_string();
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}
