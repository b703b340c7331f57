"""The mistakes in a launch template that EC2 finds only when an instance is launched from it."""

from wire import Json

# The size of the images' snapshots, in GiB. Bottlerocket's first volume is smaller, and has a second beside it.
SNAPSHOT_SIZE = 20
ADDRESS_FIELDS = {
    "AssociatePublicIpAddress",
    "ConnectionTrackingSpecification",
    "Ipv4PrefixCount",
    "Ipv6AddressCount",
    "Ipv6PrefixCount",
    "PrimaryIpv6",
}


def of_volumes(template: Json) -> Json:
    sizes = [volume["Ebs"]["VolumeSize"] for volume in template.get("BlockDeviceMappings", [])]
    if len(sizes) == 1 and sizes[0] < SNAPSHOT_SIZE:
        return {"code": "InvalidBlockDeviceMapping", "message": f"Volume of size {sizes[0]}GB is smaller than snapshot"}
    return {}


def of_interfaces(template: Json, network: Json) -> Json:
    """`network` is the type's NetworkInfo."""
    interfaces = template["NetworkInterfaces"]
    cards = {card["NetworkCardIndex"]: card["MaximumNetworkInterfaces"] for card in network["NetworkCards"]}
    efas = [it for it in interfaces if it.get("InterfaceType", "").startswith("efa")]
    most_efas = network.get("EfaInfo", {}).get("MaximumEfaInterfaces", 0)
    addressed = [it for it in interfaces if it.get("InterfaceType") != "efa-only"]
    mistakes = {
        "an interface is beyond the type's cards": any(
            it["DeviceIndex"] >= cards.get(it.get("NetworkCardIndex", 0), 0) for it in interfaces
        ),
        "the type has too few EFAs": len(efas) > most_efas,
        "the first card takes no EFA": len(cards) == most_efas + 1 > 2
        and any(it["NetworkCardIndex"] == 0 for it in efas),
        "an efa-only interface has no addresses": any(it not in addressed and ADDRESS_FIELDS & set(it) for it in efas),
        "a public address cannot be given beside several interfaces": len(addressed) > 1
        and any(it.get("AssociatePublicIpAddress") for it in addressed),
    }
    return next(
        ({"code": "InvalidParameterCombination", "message": text} for text, holds in mistakes.items() if holds), {}
    )
