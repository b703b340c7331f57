use serde_json::json;
use tenon::api::duration;
use tenon_ec2::{images, interruption};
use tenon_provider::{Resources, labels, sysctl};

use crate::{fuzz, mutate};

const WEIGHT: u64 = 50;

#[test]
fn a_quantity_that_is_accepted_is_written_back_exactly() {
    let samples = ["100m", "1.5", "512Mi", "1e3", "12E-2", "+.5Gi", "3.", "8Ei", "1n", "250k"];
    fuzz(
        WEIGHT,
        |rng| mutate::text(rng, &samples),
        |text| {
            let parsed = ["cpu", "memory"].map(|name| Some((name, Resources::parse_amount(name, text).ok()?)));
            for (name, amount) in parsed.into_iter().flatten() {
                assert!(amount >= 0);
                assert_eq!(Resources::parse_amount(name, &Resources::format_amount(name, amount)), Ok(amount));
            }
            parsed[0].is_some()
        },
    );
}

#[test]
fn a_duration_that_is_refused_is_named() {
    fuzz(
        WEIGHT,
        |rng| mutate::text(rng, &["30s", "1h30m", "500ms", "1.5h", "720h", "Never"]),
        |text| duration::parse_or_never(text).inspect_err(|why| assert!(why.contains(&format!("{text:?}")))).is_ok(),
    );
}

#[test]
fn any_sysctl_has_a_valid_label() {
    fuzz(
        WEIGHT,
        |rng| {
            mutate::text(rng, &["net.core.somaxconn", "kernel.shm*", "net/ipv4/conf/eth0.1/rp_filter", "v1.34.3-eks"])
        },
        |text| {
            assert!(labels::is_valid_key(&tenon::cluster::sysctls::label(&sysctl::normalise(text))) || text.is_empty());
            sysctl::is_safe(text, sysctl::minor_version(text));
            sysctl::check_pattern(text).is_ok()
        },
    );
}

#[test]
fn an_image_alias_names_parameters_or_is_refused() {
    fuzz(
        WEIGHT,
        |rng| mutate::text(rng, &["al2023@latest", "al2@v20240807", "bottlerocket@v1.20.0"]),
        |text| images::parameters(text, 32).inspect(|parameters| assert!(!parameters.is_empty())).is_ok(),
    );
}

#[test]
fn only_events_from_aws_give_notices() {
    let health =
        json!({"service": "EC2", "eventTypeCategory": "scheduledChange", "affectedEntities": [{"entityValue": "i-1"}]});
    let samples = [
        json!({"version": "0", "source": "aws.health", "detail-type": "AWS Health Event", "detail": health}),
        json!({"version": "0", "source": "aws.ec2", "detail-type": "EC2 Spot Instance Interruption Warning", "detail": {"instance-id": "i-1"}}),
    ];
    fuzz(
        WEIGHT,
        |rng| {
            let sample = samples[rng.usize(..2)].clone();
            if rng.bool() { mutate::values(rng, sample).to_string() } else { mutate::text(rng, &[sample.to_string()]) }
        },
        |text| {
            let has_notice = !interruption::notices(text).is_empty();
            assert!(!has_notice || text.contains("\"aws."));
            has_notice
        },
    );
}
