//! Splits a YAML or JSON file into documents, so that a mistake in one leaves the others readable.

use std::cell::OnceCell;

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_saphyr::{DuplicateKeyPolicy, Error, UserMessageFormatter};

use crate::InputError;
use crate::outline::{self, Outline};
use crate::text::{MAX_BYTES, Source};

const MAX_DEPTH: usize = 100;
/// How many values a file's aliases may add to it.
const MAX_ALIASED: usize = 1_000_000;

pub struct Document<'a> {
    pub value: Value,
    pub place: Place<'a>,
    /// Paths of keys that are given twice. The value holds the last of each.
    pub repeated_keys: Vec<Vec<String>>,
}

/// Where a document is in its file.
pub struct Place<'a> {
    piece: Piece<'a>,
    /// A piece holds several documents only if they end with `...`.
    index: usize,
    outline: OnceCell<Option<Outline>>,
}

#[derive(Clone, Copy)]
struct Piece<'a> {
    text: &'a str,
    lines_before: u64,
}

impl<'a> Place<'a> {
    fn new(piece: Piece<'a>, index: usize) -> Self {
        Self { piece, index, outline: OnceCell::new() }
    }

    fn outline(&self) -> Option<&Outline> {
        let read = || parse(self.piece.text, DuplicateKeyPolicy::PassThrough).ok()?.into_iter().nth(self.index);
        self.outline.get_or_init(read).as_ref()
    }

    pub fn line<'b>(&self, path: impl Iterator<Item = &'b String>) -> Option<u64> {
        Some(self.piece.lines_before + outline::line(self.outline()?, path))
    }
}

/// The documents of a file, less those that are empty.
pub fn documents(source: &Source) -> Vec<Result<Document<'_>, InputError>> {
    // JSON is YAML too, but this way is many times faster, and takes a stream of objects.
    if let Some(documents) = json_documents(&source.text) {
        return documents.into_iter().map(Ok).collect();
    }
    let mut documents = Vec::new();
    // Without aliases, every value takes at least a byte.
    let mut allowance = source.text.len() + MAX_ALIASED;
    for piece in pieces(&source.text) {
        let refusal = |line: Option<u64>, cause: String| InputError {
            file: source.name.clone(),
            line: Some(piece.lines_before + line.unwrap_or(1)),
            cause,
        };
        let read = yaml_documents(piece);
        let size = read.iter().flatten().map(|document| count_values(&document.value)).sum();
        match (read, allowance.checked_sub(size)) {
            (Ok(read), Some(left)) => {
                documents.extend(read.into_iter().map(Ok));
                allowance = left;
            }
            (Ok(_), None) => return vec![Err(refusal(None, too_many_aliases()))],
            (Err(error), _) => {
                let line = error.location().map(|location| location.line());
                // Reading on could meet the same limit thousands of times.
                if let Some(cause) = broken_limit(&error) {
                    return vec![Err(refusal(line, cause))];
                }
                documents.push(Err(refusal(line, syntax_error(&error, piece.text))));
            }
        }
    }
    documents
}

fn json_documents(text: &str) -> Option<Vec<Document<'_>>> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter();
    let (mut documents, mut start, mut lines_before) = (Vec::new(), 0, 0);
    while let Some(value) = stream.next() {
        let value = value.ok()?;
        let piece = Piece { text: &text[start..stream.byte_offset()], lines_before };
        documents.push(Document { value, place: Place::new(piece, 0), repeated_keys: Vec::new() });
        (start, lines_before) = (stream.byte_offset(), lines_before + piece.text.matches('\n').count() as u64);
    }
    Some(documents)
}

/// Cuts before each `---`, which at the start of a line can be nothing but a document's marker.
fn pieces(text: &str) -> Vec<Piece<'_>> {
    let mut cuts = vec![(0, 0)];
    let (mut offset, mut in_directives) = (0, false);
    for (number, whole) in text.split_inclusive('\n').enumerate() {
        // Files that were joined with `cat` keep their byte-order marks.
        let line = whole.trim_start_matches('\u{feff}');
        let is_marker =
            line.strip_prefix("---").is_some_and(|rest| rest.chars().next().is_none_or(char::is_whitespace));
        let is_directive = line.starts_with("%YAML") || line.starts_with("%TAG");
        if (is_marker || is_directive) && !in_directives {
            cuts.push((offset, number as u64));
        }
        in_directives = is_directive || (in_directives && !is_marker);
        offset += whole.len();
    }
    let ends = cuts.iter().skip(1).map(|(start, _)| *start).chain([text.len()]);
    cuts.iter().zip(ends).map(|(&(start, lines_before), end)| Piece { text: &text[start..end], lines_before }).collect()
}

fn yaml_documents(piece: Piece<'_>) -> Result<Vec<Document<'_>>, Box<Error>> {
    let (values, has_repeats) = match parse(piece.text, DuplicateKeyPolicy::Error) {
        Err(error) if matches!(error.original_error(), Error::DuplicateMappingKey { .. }) => {
            (parse(piece.text, DuplicateKeyPolicy::PassThrough)?, true)
        }
        values => (values?, false),
    };
    let document = |(index, value)| {
        let place = Place::new(piece, index);
        let repeated_keys = has_repeats.then(|| place.outline().map(outline::repeated_keys)).flatten();
        Document { value, place, repeated_keys: repeated_keys.unwrap_or_default() }
    };
    Ok(values.into_iter().enumerate().map(document).collect())
}

fn parse<T: DeserializeOwned>(text: &str, duplicate_keys: DuplicateKeyPolicy) -> Result<Vec<T>, Box<Error>> {
    let options = serde_saphyr::options! {
        // Kubernetes reads YAML 1.1, in which file modes such as 0644 are numbers.
        legacy_octal_numbers: true,
        with_snippet: false,
        duplicate_keys: duplicate_keys,
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MAX_ALIASED },
        // The file's size bounds all of these.
        budget: serde_saphyr::budget! {
            max_events: MAX_BYTES,
            max_nodes: MAX_BYTES,
            max_documents: MAX_BYTES,
            max_aliases: MAX_BYTES,
            max_anchors: MAX_BYTES,
            max_merge_keys: MAX_BYTES,
            max_total_scalar_bytes: MAX_BYTES,
            enforce_alias_anchor_ratio: false,
            max_depth: MAX_DEPTH,
        },
    };
    serde_saphyr::from_multiple_with_options(text, options).map_err(Box::new)
}

/// A long string counts as several, since an alias copies it.
fn count_values(value: &Value) -> usize {
    let of_text = |text: &str| text.len() / 64;
    1 + match value {
        Value::Array(items) => items.iter().map(count_values).sum(),
        Value::Object(fields) => fields.iter().map(|(key, value)| of_text(key) + count_values(value)).sum(),
        Value::String(text) => of_text(text),
        _ => 0,
    }
}

fn too_many_aliases() -> String {
    format!("its aliases expand to more than the limit of {MAX_ALIASED} values")
}

fn broken_limit(error: &Error) -> Option<String> {
    use serde_saphyr::budget::BudgetBreach;
    let too_deep = || Some(format!("it nests deeper than the limit of {MAX_DEPTH} levels"));
    match (error.budget_breach(), error.original_error()) {
        (Some(BudgetBreach::Depth { .. }), _) => too_deep(),
        // The scanner reads ahead in brackets, and meets a limit of its own first.
        (_, Error::ExternalMessage { msg, .. }) if msg.contains("recursion limit") => too_deep(),
        (Some(_), _) | (_, Error::AliasReplayLimitExceeded { .. } | Error::AliasReplayStackDepthExceeded { .. }) => {
            Some(too_many_aliases())
        }
        _ => None,
    }
}

fn syntax_error(error: &Error, text: &str) -> String {
    let line = error.location().and_then(|location| text.lines().nth(location.line().checked_sub(1)? as usize));
    let rendered = error.render_with_formatter(&UserMessageFormatter);
    // The parser's own line numbers count from the start of the piece.
    let cause = rendered.split(" at line ").next().unwrap_or_default();
    match line {
        Some(line) if line.contains("{{") => format!("{cause}; if this is a template, render it first"),
        _ if text.contains(":\u{a0}") || text.contains("\n\u{a0}") => {
            format!("{cause}; the document has no-break spaces, which YAML does not take for spaces")
        }
        _ => cause.to_owned(),
    }
}
