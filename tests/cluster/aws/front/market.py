"""What moto lacks or gets wrong about a region: types, prices, images and public parameters."""

import json
import re
import zlib
from datetime import UTC, datetime, timedelta
from typing import Any

from account import ACCOUNT, REGION, ZONES
from moto.ec2.models.instance_types import INSTANCE_TYPES
from wire import AwsError, Json

ARCHES = {"amd64": "x86_64", "arm64": "arm64"}
# Only what the real paths allow, so that a mistaken one finds nothing.
PUBLIC_PARAMETERS = [
    (
        r"eks/optimized-ami/(?P<k8s>1\.\d+)/amazon-linux-2023/(?P<arch>x86_64|arm64)/(?P<variant>standard|nvidia|neuron)/"
        r"(recommended|amazon-eks-node-al2023-(?P=arch)-(?P=variant)-(?P=k8s)-v\d{8})/image_id"
    ),
    r"bottlerocket/aws-k8s-1\.\d+(-nvidia)?/(?P<arch>x86_64|arm64)/(latest|\d[\d.]+)/image_id",
    r"ami-windows-latest/Windows_Server-20(19|22|25)-English-Core-EKS_Optimized-1\.\d+/image_id",
]
# In dollars an hour for each vCPU, and as a factor. Both differ from what Tenon would guess.
WINDOWS_LICENCE = 0.05
DEDICATED_MARKUP = 1.06


def described(shape: Json) -> Json:
    """A description for a type that exists only in the sandbox's catalog."""
    card = {"NetworkCardIndex": 0, "MaximumNetworkInterfaces": shape["max_enis"]}
    return {
        "InstanceType": shape["name"],
        "SupportedUsageClasses": ["on-demand", "spot"],
        "SupportedVirtualizationTypes": ["hvm"],
        "ProcessorInfo": {"SupportedArchitectures": [ARCHES[shape["arch"]]]},
        "VCpuInfo": {"DefaultVCpus": shape["vcpu"]},
        "MemoryInfo": {"SizeInMiB": shape["memory_mib"]},
        "NetworkInfo": {
            "DefaultNetworkCardIndex": 0,
            "NetworkCards": [card],
            "Ipv4AddressesPerInterface": shape["ipv4_per_eni"],
        },
    }


class Market:
    def __init__(self, shapes: list[Json], pattern: str) -> None:
        known = {shape["name"]: described(shape) for shape in shapes} | INSTANCE_TYPES
        self.types = {name: info for name, info in known.items() if re.fullmatch(pattern, name)}
        self.prices: dict[str, float] = {
            shape["name"]: shape["on_demand"] for shape in shapes if shape["name"] in self.types
        }
        self.images: dict[str, Json] = {}
        self.parameters: dict[str, str] = {}
        self.zones_with_spot = list(ZONES)

    def offerings(self) -> list[Json]:
        return [{"InstanceType": name, "Location": zone} for name in self.types for zone in ZONES]

    def price(self, instance_type: str, zone: str, is_spot: bool) -> float:
        """Spot is cheapest in the second zone."""
        return self.prices.get(instance_type, 0) * ({"a": 0.4, "b": 0.3, "c": 0.5}[zone[-1]] if is_spot else 1)

    def licence(self, name: str, is_windows: bool) -> float:
        return WINDOWS_LICENCE * self.types[name]["VCpuInfo"]["DefaultVCpus"] if is_windows else 0

    def spot_history(self, request: Json) -> list[Json]:
        now, is_windows = datetime.now(UTC), "Windows" in request["ProductDescriptions"]
        rows = []
        for name in self.prices:
            for zone in self.zones_with_spot:
                row: Json = {"InstanceType": name, "AvailabilityZone": zone}
                price = self.price(name, zone, True) + self.licence(name, is_windows)
                rows.append(row | {"SpotPrice": f"{price:.6f}", "Timestamp": now})
            rows.append(row | {"SpotPrice": "0.000100", "Timestamp": now - timedelta(days=1)})
        return rows

    def products(self, request: Json) -> list[str]:
        terms = {each["Field"]: each["Value"] for each in request["Filters"]}
        wants_metal, factor = {
            ("Shared", "Compute Instance"): (False, 1),
            ("Dedicated", "Compute Instance"): (False, DEDICATED_MARKUP),
            ("Dedicated", "Compute Instance (bare metal)"): (True, 1),
        }[terms["tenancy"], terms["productFamily"]]
        is_windows = {("Linux", None): False, ("Windows", "RunInstances:0002"): True}[
            terms["operatingSystem"], terms.get("operation")
        ]
        assert (terms["regionCode"], terms["capacitystatus"]) == (REGION, "Used")
        return [
            json.dumps(
                {
                    "product": {"attributes": {"instanceType": name}},
                    "terms": {
                        "OnDemand": {"x": {"priceDimensions": {"y": {"pricePerUnit": {"USD": f"{price:.10f}"}}}}}
                    },
                }
            )
            for name in self.types
            if ("metal" in name) == wants_metal
            for price in [self.prices[name] * factor + self.licence(name, is_windows) if name in self.prices else 0]
        ]

    def add_image(self, name: str, arch: str = "x86_64", owner: str = ACCOUNT, day: int = 1, **fields: Any) -> str:
        image = {
            "ImageId": f"ami-{zlib.crc32(name.encode()):017x}",
            "Name": name,
            "Architecture": arch,
            "OwnerId": owner,
            "State": "available",
            "CreationDate": f"2026-01-{day:02}T00:00:00.000Z",
        } | fields
        self.images[image["ImageId"]] = image
        return str(image["ImageId"])

    def owned_images(self, owners: list[str]) -> list[Json]:
        owners = [ACCOUNT if owner == "self" else owner for owner in owners]
        return [image for image in self.images.values() if not owners or image["OwnerId"] in owners]

    def public_parameter(self, name: str) -> Json:
        for pattern in PUBLIC_PARAMETERS:
            if found := re.fullmatch("/aws/service/" + pattern, name):
                if name not in self.parameters:
                    self.parameters[name] = self.add_image(name, found.groupdict().get("arch", "x86_64"), "amazon")
                return {"Parameter": {"Name": name, "Value": self.parameters[name]}}
        raise AwsError("ParameterNotFound")
