//! What a node of a class has, counting the reserves that the class's own user data sets.

use crate::node_class::EC2NodeClassSpec;
pub use crate::node_class::setting_error::SettingError;
pub use crate::sizing::*;
use crate::{Shape, user_data};

pub fn size(shape: &Shape, class: &EC2NodeClassSpec, estimates: Estimates) -> Result<Sizing, SettingError> {
    of_settings(shape, &user_data::with_own_reserves(class), estimates)
}
