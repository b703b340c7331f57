//! Exact parsing of Kubernetes quantities. The crates on offer go through floating point.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use schemars::{Schema, SchemaGenerator, json_schema};

pub type QuantityMap = BTreeMap<String, Quantity>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum QuantityError {
    #[error("{0:?} is not a quantity: write a number with an optional suffix, such as 500m, 2 or 512Mi")]
    Malformed(String),
    #[error("{0:?} is negative")]
    Negative(String),
}

/// Parses to whole units, rounding up and capping at `i64::MAX` as Kubernetes does.
pub fn parse_units(text: &str) -> Result<i64, QuantityError> {
    parse_scaled(text, 0)
}

/// Parses to thousandths.
pub fn parse_milli(text: &str) -> Result<i64, QuantityError> {
    parse_scaled(text, 3)
}

fn parse_scaled(text: &str, decimals: i64) -> Result<i64, QuantityError> {
    let malformed = || QuantityError::Malformed(text.to_owned());
    let signed = text.trim();
    let unsigned = signed.strip_prefix(['+', '-']).unwrap_or(signed);
    let number_end = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len());
    let (number, suffix) = unsigned.split_at(number_end);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if (whole.is_empty() && fraction.is_empty()) || fraction.contains('.') {
        return Err(malformed());
    }
    let (power_of_two, power_of_ten) = suffix_powers(suffix).ok_or_else(malformed)?;
    let (mantissa, dropped) = significant_digits(whole, fraction);
    if mantissa == 0 {
        return Ok(0);
    }
    if signed.starts_with('-') {
        return Err(QuantityError::Negative(text.to_owned()));
    }
    let exponent = power_of_ten + decimals + dropped - fraction.len() as i64;
    let scale = 10_u128.checked_pow(u32::try_from(exponent.unsigned_abs()).unwrap_or(u32::MAX));
    let value = mantissa << power_of_two;
    let value = if exponent >= 0 {
        scale.map_or(u128::MAX, |scale| value.saturating_mul(scale))
    } else {
        scale.map_or(1, |scale| value.div_ceil(scale))
    };
    Ok(i64::try_from(value).unwrap_or(i64::MAX))
}

/// The leading digits, rounded up, and how many were dropped. Twenty digits are more than an
/// `i64` holds, and still leave room for the largest binary suffix.
fn significant_digits(whole: &str, fraction: &str) -> (u128, i64) {
    let (mut mantissa, mut dropped, mut inexact) = (0_u128, 0, false);
    for digit in whole.bytes().chain(fraction.bytes()).map(|byte| byte - b'0') {
        if mantissa < 10_u128.pow(19) {
            mantissa = mantissa * 10 + u128::from(digit);
        } else {
            dropped += 1;
            inexact |= digit != 0;
        }
    }
    (mantissa + u128::from(inexact), dropped)
}

fn suffix_powers(suffix: &str) -> Option<(u32, i64)> {
    const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
    if let Some(step) = BINARY.iter().position(|known| *known == suffix) {
        return Some((10 * (step as u32 + 1), 0));
    }
    if let Some(step) = DECIMAL.iter().position(|known| *known == suffix) {
        return Some((0, 3 * step as i64 - 9));
    }
    let exponent: i32 = suffix.strip_prefix(['e', 'E'])?.parse().ok()?;
    Some((0, exponent.into()))
}

pub const PATTERN: &str = r"^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$";

/// The CRD schema of a [`QuantityMap`], whose values may be written as numbers or strings.
pub fn map_schema(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "object",
        "additionalProperties": {"x-kubernetes-int-or-string": true, "pattern": PATTERN},
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_is_exact() {
        let cases = [
            ("0", 0),
            ("-0", 0),
            ("+2", 2),
            ("1Ki", 1024),
            ("1.5Gi", 3 << 29),
            (".5Mi", 1 << 19),
            ("1k", 1000),
            ("129M", 129_000_000),
            ("129e6", 129_000_000),
            ("1E3", 1000),
            ("5.", 5),
            ("1E", 10_i64.pow(18)),
            ("1500m", 2),
            ("1n", 1),
            ("9007199254740993", 9_007_199_254_740_993),
            ("1.00000000000000000000000000000000000000000", 1),
            ("1.00000000000000000000000000000000000000001", 2),
        ];
        for (text, value) in cases {
            assert_eq!(parse_units(text), Ok(value), "{text}");
        }
        for (text, value) in [("0.1", 100), ("1.1", 1100), ("250m", 250), ("100u", 1), ("1e-1", 100)] {
            assert_eq!(parse_milli(text), Ok(value), "{text}");
        }
    }

    #[test]
    fn extremes_are_capped() {
        assert_eq!(parse_units("99999999999999999999999999Ei"), Ok(i64::MAX));
        assert_eq!(parse_units("1e2000000000"), Ok(i64::MAX));
        assert_eq!(parse_units("1e-2000000000"), Ok(1));
    }

    #[test]
    fn mistakes_are_refused() {
        for text in ["", "Mi", ".", "1.2.3", "1K", "1GB", "1 Gi", "1e", "1,5", "--1", "½", "1mi"] {
            assert_eq!(parse_units(text), Err(QuantityError::Malformed(text.into())));
        }
        assert_eq!(parse_units("-1"), Err(QuantityError::Negative("-1".into())));
    }
}
