//! A pod's part in one topology rule.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Role {
    pub rule: usize,
    pub counted: bool,
    pub enforces: bool,
    /// A preference binds only its own pod, and only on new nodes.
    pub is_soft: bool,
}
