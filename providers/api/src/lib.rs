//! The provider trait and the plain types it speaks.
//!
//! A provider turns a node class into priced instance types, and launches, lists and terminates
//! instances. It knows nothing of pods, pools or plans.

pub mod condition;
pub mod fnv;
mod instance;
pub mod labels;
mod notice;
mod price;
mod provider;
pub mod quantity;
pub mod reasons;
mod resources;
pub mod setup;
pub mod sysctl;
mod taint;
pub mod terms;
pub mod variant;

pub use instance::{CapacityType, Instance, InstanceState, InstanceType, Offering, OfferingId};
pub use labels::Labels;
pub use notice::{Delivery, Message, Notice, NoticeKind};
pub use price::Price;
pub use provider::{Batch, Guesses, LaunchRequest, Launched, Provider, ProviderError, ResolvedClass};
pub use resources::{CPU, MEMORY, PODS, Resources, STORAGE};
pub use taint::{Effect, Taint};
pub use terms::Terms;
pub use variant::Variant;
