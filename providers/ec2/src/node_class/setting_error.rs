//! Locates a fault in a class.

/// A setting that is not the quantity or percentage it should be.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{}: {cause}", path.join("."))]
pub struct SettingError {
    /// The field's place in the EC2NodeClass.
    pub path: Vec<String>,
    pub cause: String,
}

pub(crate) fn setting_error(path: &[&str], cause: impl ToString) -> SettingError {
    SettingError { path: path.iter().map(|step| (*step).to_owned()).collect(), cause: cause.to_string() }
}
