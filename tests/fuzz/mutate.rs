//! Small random changes to valid text, and to valid objects.

use fastrand::Rng;
use serde_json::{Value, json};

const SYNTAX: [&str; 44] = [
    "\n", "\r\n", "\r", "\t", " ", "  ", "\0", "\u{feff}", "é", "日", "\u{2028}", "\"", "'", "\\", ":", ": ", ",", ";",
    "=", "#", "-", "- ", "--", "---\n", "...\n", "[", "]", "{", "}", "&a ", "*a", "<<: ", "!!", "? ", "|\n", ">\n",
    ".", "/", "*", "%", "+", "e", "Ki", "h",
];

const EXTREMES: [&str; 20] = [
    "0",
    "-1",
    "-0",
    "1e308",
    "1e-400",
    "0.0000000001",
    "NaN",
    "inf",
    "2147483647",
    "-2147483648",
    "4294967295",
    "9223372036854775807",
    "-9223372036854775808",
    "99999999999999999999999",
    "7Ei",
    "100%",
    "2562047h",
    "99999999999999h",
    "9999-12-30T00:00:00Z",
    "0001-01-02T00:00:00Z",
];

fn pick<'a, T>(rng: &mut Rng, items: &'a [T]) -> &'a T {
    &items[rng.usize(..items.len())]
}

/// One of `samples`, changed a few times.
pub fn text(rng: &mut Rng, samples: &[impl AsRef<str>]) -> String {
    let mut text = pick(rng, samples).as_ref().to_owned();
    for _ in 0..rng.usize(1..4) {
        let start = text.floor_char_boundary(rng.usize(..=text.len()));
        let end = text.floor_char_boundary(start + rng.usize(..40));
        match rng.u8(..8) {
            0 => text.replace_range(start..end, ""),
            1 => text.truncate(start),
            2 => {
                let other = pick(rng, samples).as_ref();
                let from = other.floor_char_boundary(rng.usize(..=other.len()));
                text.insert_str(start, &other[from..other.floor_char_boundary(from + rng.usize(..120))]);
            }
            3 => text.insert_str(start, &pick(rng, &SYNTAX).repeat(rng.usize(2..300))),
            4 | 5 => {
                let from = text[start..].find(|letter: char| letter.is_ascii_digit()).map_or(start, |at| start + at);
                let digits = text[from..].bytes().take_while(u8::is_ascii_digit).count();
                text.replace_range(from..from + digits, pick::<&str>(rng, &EXTREMES));
            }
            _ => text.insert_str(start, pick::<&str>(rng, &SYNTAX)),
        }
    }
    text
}

fn leaves<'a>(value: &'a mut Value, found: &mut Vec<&'a mut Value>) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| leaves(item, found)),
        Value::Object(fields) => fields.values_mut().for_each(|field| leaves(field, found)),
        leaf => found.push(leaf),
    }
}

/// Changes a few values and keeps the syntax, which gets further than changes to the text do.
pub fn values(rng: &mut Rng, mut value: Value) -> Value {
    for _ in 0..rng.usize(1..6) {
        let mut found = Vec::new();
        leaves(&mut value, &mut found);
        let Some(leaf) = rng.choice(found) else { break };
        let extreme = *pick(rng, &EXTREMES);
        *leaf = match (rng.u8(..8), leaf.as_str()) {
            (0, _) => pick(rng, &[json!(null), json!(""), json!([]), json!({}), json!(true)]).clone(),
            (1..5, Some(old)) => json!(text(rng, &[old])),
            (_, Some(_)) => json!(extreme),
            (_, None) => serde_json::from_str(extreme).unwrap_or(json!(extreme)),
        };
    }
    value
}
