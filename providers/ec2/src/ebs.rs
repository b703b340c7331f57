//! How many EBS volumes an instance type can attach for pods, by AWS's table of volume limits.

/// Older types share 28 attachments with their root volume and their network interfaces.
const SHARED: i64 = 25;

/// For a type that no node has reported on. Newer types have a limit of their own, which includes the root volume.
pub fn attachments(instance_type: &str) -> i64 {
    let (family, size) = instance_type.split_once('.').unwrap_or_default();
    let has_own_limit = match family.as_bytes() {
        [b'c' | b'm' | b'r', b'7', processor, ..] => *processor != b'g',
        [b'c' | b'm' | b'r' | b'i' | b'x', b'8' | b'9', ..] => true,
        _ => false,
    };
    let limit = match size {
        _ if !has_own_limit => return SHARED,
        "16xlarge" => 48,
        "24xlarge" => 64,
        "32xlarge" => 88,
        "48xlarge" => 128,
        "metal-16xl" | "metal-24xl" => 39,
        "metal-32xl" | "metal-48xl" => 79,
        _ => 32,
    };
    limit - 1
}
