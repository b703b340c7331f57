//! Every public path, field and signature of format version 1. It only has to compile.
//!
//! Add to these files when something new is released. A line that has to change is a broken promise.

#![allow(dead_code, clippy::type_complexity, clippy::extra_unused_lifetimes, clippy::needless_lifetimes)]

/// A caller may build the struct with a literal, so it cannot gain a field either.
macro_rules! all_fields {
    ($name:ty: $($field:ident: $kind:ty),* $(,)?) => {
        let _ = |$($field: $kind),*| { type Same<T> = T; Same::<$name> { $($field),* } };
    };
}

/// The public fields of a struct that has private ones too.
macro_rules! some_fields {
    ($name:ty: $($field:ident: $kind:ty),* $(,)?) => {
        let _ = |value: &$name| { $(let _: *const $kind = &raw const value.$field;)* };
    };
}

/// A caller may match the enum without a wildcard, so it cannot gain a variant either.
macro_rules! variants {
    ($name:ty: $($variant:ident $(($($part:ty),*))? $({ $($field:ident: $kind:ty),* })?),* $(,)?) => {{
        type Enum = $name;
        $(
            $(let _: fn($($part),*) -> Enum = Enum::$variant;)?
            $(let _ = |$($field: $kind),*| Enum::$variant { $($field),* };)?
        )*
        let _ = |value: Enum| match value { $(Enum::$variant { .. } => ()),* };
    }};
}

macro_rules! implements {
    ($name:ty: $($bound:path),* $(,)?) => {{
        fn check<T: $($bound +)*>() {}
        check::<$name>();
    }};
}

mod api;
#[cfg(feature = "aws")]
mod aws;
mod cluster;
mod disruption;
mod ec2;
mod planner;
mod provider;
#[cfg(feature = "sandbox")]
mod sim;
mod traits;
