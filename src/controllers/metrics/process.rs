//! What the process itself uses, under the names that Prometheus's client libraries give it.

use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType;

#[derive(Debug)]
pub struct Process;

#[cfg(target_os = "linux")]
fn readings() -> Option<Vec<(&'static str, &'static str, f64)>> {
    let process = procfs::process::Process::myself().ok()?;
    let (stat, ticks) = (process.stat().ok()?, procfs::ticks_per_second() as f64);
    let started = procfs::boot_time_secs().ok()? as f64 + stat.starttime as f64 / ticks;
    Some(vec![
        ("process_cpu_seconds", "User and system CPU time.", (stat.utime + stat.stime) as f64 / ticks),
        ("process_resident_memory_bytes", "Resident memory.", (stat.rss * procfs::page_size()) as f64),
        ("process_virtual_memory_bytes", "Virtual memory.", stat.vsize as f64),
        ("process_open_fds", "Open file descriptors.", process.fd_count().ok()? as f64),
        ("process_start_time_seconds", "When the process started, in Unix seconds.", started),
    ])
}

#[cfg(not(target_os = "linux"))]
fn readings() -> Option<Vec<(&'static str, &'static str, f64)>> {
    None
}

impl Collector for Process {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for (name, help, value) in readings().into_iter().flatten() {
            match name == "process_cpu_seconds" {
                true => (encoder.encode_descriptor(name, help, None, MetricType::Counter)?)
                    .encode_counter::<prometheus_client::encoding::NoLabelSet, _, f64>(&value, None)?,
                false => encoder.encode_descriptor(name, help, None, MetricType::Gauge)?.encode_gauge(&value)?,
            }
        }
        Ok(())
    }
}
