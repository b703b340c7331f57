//! A mistake in one field of an object.

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{}{}{cause}", path.join("."), if path.is_empty() { "" } else { ": " })]
pub struct FieldError {
    /// Keys and list positions, from the top of the object.
    pub path: Vec<String>,
    pub cause: String,
}

impl FieldError {
    pub fn new(path: &[&str], cause: impl ToString) -> Self {
        Self { path: Vec::new(), cause: cause.to_string() }.under(path)
    }

    /// The same error, seen from further up the object.
    pub fn under(mut self, parents: &[&str]) -> Self {
        self.path.splice(0..0, parents.iter().map(|step| (*step).to_owned()));
        self
    }
}
