//! One machine can be bought in several ways: in a reservation, on dedicated hardware, in a partition.
//!
//! Each way has labels and a price of its own, so it is an instance type of its own. Its name is the machine's,
//! with a suffix: `m5.large@cr-0a1b@dedicated@p2`.

use crate::labels;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Variant<'a> {
    pub reservation: Option<&'a str>,
    pub is_dedicated: bool,
    /// From 1.
    pub partition: Option<u8>,
}

/// The machine's own name.
pub fn hardware(name: &str) -> &str {
    name.split_once('@').map_or(name, |(hardware, _)| hardware)
}

impl<'a> Variant<'a> {
    pub fn of(name: &'a str) -> Self {
        let mut variant = Self::default();
        for part in name.split('@').skip(1) {
            match part.strip_prefix('p').and_then(|number| number.parse().ok()) {
                Some(partition) => variant.partition = Some(partition),
                None if part == labels::DEDICATED => variant.is_dedicated = true,
                None => variant.reservation = Some(part),
            }
        }
        variant
    }

    pub fn of_labels(label: impl Fn(&str) -> Option<&'a str>) -> Self {
        Self {
            reservation: label(labels::RESERVATION_ID),
            is_dedicated: label(labels::TENANCY) == Some(labels::DEDICATED),
            partition: label(labels::PARTITION).and_then(|number| number.parse().ok()),
        }
    }

    pub fn name(self, hardware: &str) -> String {
        let partition = self.partition.map(|number| format!("p{number}"));
        let parts =
            [Some(hardware), self.reservation, self.is_dedicated.then_some(labels::DEDICATED), partition.as_deref()];
        parts.into_iter().flatten().collect::<Vec<_>>().join("@")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_reads_back() {
        let all = Variant { reservation: Some("cr-1"), is_dedicated: true, partition: Some(7) };
        for variant in [Variant::default(), all, Variant { reservation: None, ..all }] {
            let name = variant.name("p5.48xlarge");
            assert_eq!((hardware(&name), Variant::of(&name)), ("p5.48xlarge", variant));
        }
    }
}
