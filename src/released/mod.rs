//! The public paths and names, which stay as they are whatever moves or is renamed behind them.

pub mod api;
pub mod cluster;
pub mod planner;
