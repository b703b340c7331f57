//! The provider trait and the plain types it speaks.
//!
//! A provider turns a node class into priced instance types, and launches, lists and terminates
//! instances. It knows nothing of pods, pools or plans.

pub mod condition;
mod instance;
pub mod labels;
mod notice;
mod price;
mod provider;
pub mod quantity;
mod resources;
pub mod setup;
pub mod sysctl;
mod taint;

pub use instance::{CapacityType, Instance, InstanceState, InstanceType, Offering, OfferingId};
pub use labels::Labels;
pub use notice::{Delivery, Message, Notice, NoticeKind};
pub use price::Price;
pub use provider::{Batch, Guesses, LaunchRequest, Launched, Provider, ProviderError, ResolvedClass};
pub use resources::{CPU, MEMORY, PODS, Resources, STORAGE};
pub use taint::{Effect, Taint};
