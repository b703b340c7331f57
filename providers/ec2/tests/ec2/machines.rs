//! Which machines a class can have, what they hold and where they are sold.

use serde_json::json;
use tenon_ec2::allocatable::{self, EFA, Estimates};
use tenon_ec2::catalog::{Prices, branch_interfaces};
use tenon_ec2::{Catalog, Shape, Zone, user_data};
use tenon_provider::CapacityType;
use tenon_provider::setup::{Install, RuntimeKind, RuntimeSetup, RuntimeSource};

use crate::{class, shape};

#[test]
fn branch_interfaces_are_those_that_the_resource_controller_lists() {
    let count = |name: &str| branch_interfaces(&Shape { name: name.into(), ..shape("m5.large") });
    assert_eq!(["i4i.xlarge", "g5.xlarge", "m6i.8xlarge", "t3.large", "zz9.large"].map(count), [6, 4, 84, 0, 0]);
}

#[test]
fn listed_interfaces_rule_types_out_and_change_what_a_node_holds() {
    let with = |card: u32, device: u32| {
        class(json!({"networkInterfaces": [
            {"networkCardIndex": 0, "deviceIndex": 0, "interfaceType": "interface"},
            {"networkCardIndex": card, "deviceIndex": device, "interfaceType": "efa-only"},
        ]}))
    };
    let mut large = Shape { name: "p5.48xlarge".into(), max_enis: 2, ipv4_per_eni: 50, ..shape("m5.large") };
    large.details.efa_interfaces = 32;
    assert_eq!([with(31, 1), with(32, 0), with(1, 2)].map(|class| class.can_run_on(&large)), [true, false, false]);
    assert!(!with(0, 1).can_run_on(&shape("m5.large")));
    let holds = |class| allocatable::size(&large, &class, Estimates::default()).unwrap().capacity;
    assert_eq!([holds(with(0, 1)), holds(with(1, 0))].map(|it| (it.get(EFA), it.pods)), [(1, 51), (1, 100)]);
}

#[test]
fn once_spot_is_priced_it_is_sold_only_where_it_has_a_price() {
    let (shapes, built_in) = (["m5.large", "c5.large"].map(shape), Catalog::built_in().unwrap());
    let spot_zones = |prices: Prices| {
        let zones = ["us-east-1a", "us-east-1-bos-1a"].map(|name| Zone { name: name.into(), id: None });
        let catalog = prices.apply(&shapes, &built_in);
        let types =
            tenon_ec2::instance_types(&catalog.shapes, &class(json!({})), &zones, Estimates::default()).unwrap();
        types
            .iter()
            .map(|known| known.offerings.iter().filter(|it| it.capacity_type == CapacityType::Spot).count())
            .collect::<Vec<_>>()
    };
    let spot_by_zone = [("m5.large".into(), [("us-east-1a".into(), 0.03.into())].into())].into();
    assert_eq!(
        (spot_zones(Prices::default()), spot_zones(Prices { spot_by_zone, ..Prices::default() })),
        (vec![2, 2], vec![1, 0])
    );
}

#[test]
fn kata_handlers_that_the_archive_cannot_serve_are_refused() {
    let check = |handler: &str, given: Option<Install>| {
        let install = user_data::release(RuntimeKind::Kata, given.as_ref()).ok();
        user_data::check_handler(&RuntimeSetup {
            source: RuntimeSource::Boot,
            install,
            ..RuntimeSetup::in_image(handler)
        })
    };
    for handler in ["kata-qemu", "kata-clh", "kata-fc"] {
        assert!(check(handler, None).unwrap_err().contains("lacks the Go shim"));
        assert_eq!(
            check(handler, Some(Install { url: Some("https://example.com/go".into()), ..Default::default() })),
            Ok(())
        );
    }
    assert!(["kata", "kata-qemu-runtime-rs", "kata-dragonball"].iter().all(|handler| check(handler, None).is_ok()));
    let text = crate::user_data::render(json!({}), &["kata-dragonball"]).unwrap();
    assert!(text.contains("/opt/kata/runtime-rs/bin/") && text.contains("runtime-rs/configuration-dragonball.toml"));
}
