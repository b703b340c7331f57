"""Capacity reservations and placement groups, which moto lacks: their lists, their counts and what they refuse."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from account import ACCOUNT
from wire import AwsError, Json

SPREAD_LIMIT = 7
# By a reservation's type and whether it is interruptible: the template's market, and the fleet's capacity type.
MARKETS = {
    ("default", False): (None, "on-demand"),
    ("default", True): ("interruptible-capacity-reservation", "reserved-capacity"),
    ("capacity-block", False): ("capacity-block", "capacity-block"),
}


def reservation_of(template: Json) -> str | None:
    target = template.get("CapacityReservationSpecification", {}).get("CapacityReservationTarget", {})
    name: str | None = target.get("CapacityReservationId")
    return name


class Placement:
    def __init__(self, live: Callable[[], list[Json]]) -> None:
        """`live` gives the instances that have not ended, as EC2 would show them."""
        self.live = live
        self.reservations: dict[str, Json] = {}
        self.groups: dict[str, Json] = {}

    def reserve(self, name: str, ends_in: float | None, fields: Json) -> None:
        usual = {"OwnerId": ACCOUNT, "State": "active", "InstanceMatchCriteria": "targeted", "Tenancy": "default"}
        usual |= {"CapacityReservationId": name, "ReservationType": "default"}
        end = {} if ends_in is None else {"EndDate": datetime.now(UTC) + timedelta(seconds=ends_in)}
        self.reservations[name] = usual | self.reservations.get(name, {}) | fields | end

    def is_active(self, name: str) -> bool:
        return bool(self.reservations[name]["State"] == "active")

    def free(self, name: str) -> int:
        used = sum(instance.get("CapacityReservationId") == name for instance in self.live())
        return int(self.reservations[name]["TotalInstanceCount"]) - used

    def list_reservations(self, request: Json) -> list[Json]:
        names = request.get("CapacityReservationIds")
        if names and "MaxResults" in request:
            raise AwsError("InvalidParameterCombination", "MaxResults cannot be used with CapacityReservationIds")
        if any(name not in self.reservations for name in names or []):
            raise AwsError("InvalidCapacityReservationId.NotFound")
        return [self.reservations[it] | {"AvailableInstanceCount": self.free(it)} for it in names or self.reservations]

    def list_groups(self, request: Json) -> list[Json]:
        wanted = request.get("GroupIds", []) + request.get("GroupNames", [])
        found = [group for group in self.groups.values() if {group["GroupId"], group["GroupName"]} & set(wanted)]
        if len(found) < len(wanted):
            raise AwsError("InvalidPlacementGroup.Unknown")
        return found

    def shown(self, instance: Json, template: Json) -> Json:
        """The fields that follow from the instance's template."""
        placement = template.get("Placement", {})
        group = {"GroupName": self.groups[placement["GroupId"]]["GroupName"]} if "GroupId" in placement else {}
        fields: Json = {"Placement": instance["Placement"] | placement | group}
        if market := template.get("InstanceMarketOptions", {}).get("MarketType"):
            fields["InstanceLifecycle"] = market
        fields["CapacityReservationSpecification"] = template.get("CapacityReservationSpecification")
        if (name := reservation_of(template)) and self.is_active(name):
            fields["CapacityReservationId"] = name
        return fields

    def limit(self, override: Json, template: Json, capacity_type: str) -> Json:
        """A rule, as a test would inject one, for how many instances the override can have and what the next is told."""
        placement, zone = template.get("Placement", {}), override["AvailabilityZone"]
        if name := reservation_of(template):
            return self.reservation_limit(self.reservations[name], override, template, capacity_type)
        if "GroupId" not in placement:
            return {}
        group = self.groups[placement["GroupId"]]
        zones = [
            it["Placement"]["AvailabilityZone"]
            for it in self.live()
            if it["Placement"].get("GroupId") == group["GroupId"]
        ]
        if placement.get("PartitionNumber", 0) > group.get("PartitionCount", 0):
            return {"code": "InvalidParameterValue", "message": "the group has no such partition"}
        if group["Strategy"] == "cluster" and any(other != zone for other in zones):
            return {"code": "InsufficientInstanceCapacity", "message": "the cluster group is in another zone"}
        if group["Strategy"] == "spread":
            message = "You've reached the limit of instances in this spread placement group."
            return {
                "code": "InsufficientInstanceCapacity",
                "message": message,
                "allow": SPREAD_LIMIT - zones.count(zone),
            }
        return {}

    def reservation_limit(self, reservation: Json, override: Json, template: Json, capacity_type: str) -> Json:
        name = reservation["CapacityReservationId"]
        asked = (
            override["InstanceType"],
            override["AvailabilityZone"],
            template.get("Placement", {}).get("Tenancy", "default"),
            (template.get("InstanceMarketOptions", {}).get("MarketType"), capacity_type),
        )
        kind = MARKETS[reservation["ReservationType"], reservation.get("Interruptible", False)]
        if asked != (reservation["InstanceType"], reservation["AvailabilityZone"], reservation["Tenancy"], kind):
            return {"code": "InvalidParameterCombination", "message": f"{asked} does not match the reservation {name}"}
        return {"code": "ReservationCapacityExceeded", "allow": self.free(name) if self.is_active(name) else 0}
