//! A pod's part in one topology rule.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Role {
    pub rule: usize,
    pub counted: bool,
    pub enforces: bool,
    /// A preference binds only its own pod.
    pub is_soft: bool,
    /// Whether it gives way to free room, as the scheduler would.
    pub yields_to_room: bool,
}

impl Role {
    pub fn counted_by(rule: usize) -> Self {
        Self { rule, counted: true, enforces: false, is_soft: false, yields_to_room: false }
    }

    pub fn enforcing(rule: usize) -> Self {
        Self { counted: false, enforces: true, ..Self::counted_by(rule) }
    }
}
