//! Finds the header and the rows of a CSV, as written by a program or saved by a spreadsheet.

use csv::{ReaderBuilder, StringRecord, Trim};

/// Far above any real figure, and far below what could overflow a sum.
const LARGEST_COUNT: i64 = 1_000_000_000;

pub struct Sheet {
    text: String,
    header: Header,
}

struct Header {
    line: u64,
    delimiter: u8,
    columns: Vec<String>,
}

pub struct Row<'a> {
    pub line: u64,
    columns: &'a [String],
    record: StringRecord,
}

/// The records that are not blank, each with the line that it starts on.
fn records(text: &str, delimiter: u8) -> impl Iterator<Item = (u64, StringRecord)> {
    let reader = ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .trim(Trim::All)
        .from_reader(text.as_bytes());
    // Reading cannot fail: the text is UTF-8 in memory, and rows may be any length.
    reader.into_records().flatten().filter(|record| record.iter().any(|cell| !cell.is_empty())).map(|record| {
        // A record's position is that of the empty lines before it.
        let (line, byte) = record.position().map_or((1, 0), |position| (position.line(), position.byte()));
        let empty_lines = text.bytes().skip(byte as usize).take_while(|byte| *byte == b'\n').count();
        (line + empty_lines as u64, record)
    })
}

impl Sheet {
    /// The header is the early row, under any usual delimiter, that names the most required columns.
    /// `what` is the file's name in errors, which come with their line.
    pub fn find(text: &str, what: &str, required: &[&str]) -> Result<Self, (u64, String)> {
        // The reader counts lines by their line feeds, and counts a CRLF one line late.
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        let missing = |header: &Header| -> Vec<&str> {
            required.iter().copied().filter(|name| !header.columns.iter().any(|column| column == name)).collect()
        };
        let header = [b',', b';', b'\t', b'|']
            .into_iter()
            .flat_map(|delimiter| {
                records(&text, delimiter).take(20).map(move |(line, record)| {
                    let columns = record.iter().map(|cell| cell.to_lowercase().replace([' ', '-'], "_")).collect();
                    Header { line, delimiter, columns }
                })
            })
            .min_by_key(|header| missing(header).len())
            .ok_or_else(|| (1, format!("the {what} is empty")))?;
        let repeated =
            |name: &&String| !name.is_empty() && header.columns.iter().filter(|other| other == name).count() > 1;
        let cause = match (missing(&header).as_slice(), header.columns.iter().find(repeated)) {
            ([], None) => return Ok(Self { text, header }),
            ([], Some(name)) => format!("the header has the column {name} twice"),
            (names, _) => format!("the header lacks the columns {}", names.join(", ")),
        };
        Err((header.line, cause))
    }

    pub fn header_line(&self) -> u64 {
        self.header.line
    }

    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        let below = records(&self.text, self.header.delimiter).filter(|(line, _)| *line > self.header.line);
        below.map(|(line, record)| Row { line, columns: &self.header.columns, record })
    }
}

impl Row<'_> {
    pub fn check_width(&self) -> Result<(), String> {
        match self.record.iter().skip(self.columns.len()).all(str::is_empty) {
            true => Ok(()),
            false => Err(format!("the row has {} cells, and the header {}", self.record.len(), self.columns.len())),
        }
    }

    /// `None` when the file has no such column.
    pub fn cell(&self, column: &str) -> Option<&str> {
        let index = self.columns.iter().position(|name| name == column)?;
        Some(self.record.get(index).unwrap_or_default())
    }

    pub fn flag(&self, column: &str, without_column: bool) -> Result<bool, String> {
        match self.cell(column).map(str::to_lowercase).as_deref() {
            None => Ok(without_column),
            Some("true" | "yes" | "1") => Ok(true),
            Some("" | "false" | "no" | "0") => Ok(false),
            Some(text) => Err(format!("{column}: {text:?} is neither true nor false")),
        }
    }

    pub fn count(&self, column: &str, without_column: i64) -> Result<i64, String> {
        match self.cell(column) {
            None => Ok(without_column),
            Some("") => Ok(0),
            Some(text) => {
                // "2.0" is a spreadsheet's 2, but "2.000" may be its 2000.
                let whole = [".0", ",0", ".00", ",00"].iter().find_map(|zeros| text.strip_suffix(zeros));
                let count = whole.unwrap_or(text).parse().ok().filter(|count| (0..=LARGEST_COUNT).contains(count));
                count.ok_or_else(|| {
                    format!("{column}: {text:?} is not a whole number in plain digits, up to {LARGEST_COUNT}")
                })
            }
        }
    }
}
