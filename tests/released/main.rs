//! What has been released keeps working: programs written against it compile, and what it stored opens.

#![allow(clippy::unwrap_used, clippy::expect_used)]

mod interface;
mod stored;
