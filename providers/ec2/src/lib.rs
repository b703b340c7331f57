//! What Tenon knows about EC2 without calling it: the EC2NodeClass resource, the catalog of
//! instance types, allocatable resources and user data. The AWS provider and the simulator share it.

pub mod allocatable;
pub mod catalog;
pub mod ebs;
pub mod gpus;
mod hardware_labels;
pub mod images;
mod instance_types;
pub mod interruption;
pub mod node_class;
#[doc(hidden)]
pub mod sheet;
mod sizing;
pub mod tags;
pub mod user_data;
pub mod variants;

pub use allocatable::Estimates;
pub use catalog::{Catalog, Shape};
pub use hardware_labels::{label_keys, shape_labels};
pub use instance_types::{Zone, instance_types, region_of, resolved_class};
pub use node_class::{EC2NodeClass, EC2NodeClassStatus};

pub type Ec2Provider = dyn tenon_provider::Provider<Class = EC2NodeClass, ClassStatus = EC2NodeClassStatus>;

pub fn provider_id(zone: &str, instance_id: &str) -> String {
    format!("aws:///{zone}/{instance_id}")
}

pub fn instance_id(provider_id: &str) -> Option<&str> {
    let (_zone, id) = provider_id.strip_prefix("aws:///")?.split_once('/')?;
    Some(id).filter(|id| id.starts_with("i-"))
}
