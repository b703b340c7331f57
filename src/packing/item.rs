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

/// An item's part in a rule that limits how many of certain items share a bin.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RuleUse {
    pub rule: usize,
    /// How much each copy of the item adds to the count.
    pub adds: u32,
    /// The highest count that the item accepts in its own bin.
    pub cap: u32,
}
