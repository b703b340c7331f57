//! What gets packed.

#[derive(Clone, Debug)]
pub struct Item {
    /// One amount for each dimension. At least one is positive.
    pub size: Vec<i64>,
    pub count: u32,
    /// Items of one class are accepted by the same bins.
    pub class: usize,
    pub priority: i32,
    pub rules: Vec<RuleUse>,
}

impl Item {
    /// How many of it its own rules allow in one bin.
    pub(crate) fn most_together(&self) -> u32 {
        self.rules.iter().filter_map(|used| used.cap.checked_div(used.adds)).min().unwrap_or(u32::MAX).max(1)
    }

    pub(crate) fn bins_needed(&self, count: u32) -> u32 {
        count.div_ceil(self.most_together())
    }
}

/// An item's part in a rule that limits how many of certain items share a bin.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RuleUse {
    pub rule: usize,
    /// How much each copy of the item adds to the count.
    pub adds: u32,
    /// The highest count that the item accepts in its own bin.
    pub cap: u32,
}
