"""What a test may ask of the front. Each method is a verb, and bypasses the policy."""

import time
from collections.abc import Sequence
from typing import Any

from account import tagged, tags_of
from policy import listed
from services import Services
from wire import Json, Tags


class Control:
    def __init__(self, services: Services, log: list[Json]) -> None:
        self.services, self.requests = services, log

    def call(self, service: str, action: str, parameters: Json) -> Json:
        return self.services.moto.call(service, action, **parameters)

    def log(self) -> list[Json]:
        return self.requests

    def instances(self) -> list[Json]:
        """Every instance, hidden or not, with its tags as a map and its template's data."""
        known = self.services.instances
        shown = [known.shown(name) | {"Template": known.templates.get(name)} for name in known.described]
        return [instance | {"Tags": tags_of(instance)} for instance in shown]

    def templates(self) -> list[str]:
        return list(self.services.fleets.templates)

    def inject(self, **rule: Any) -> None:
        """`when` names an `action`, or has `fleet` and facts of an override.

        An action can fail with a `code` and `status`, or `drop` or `hang` its reply after taking effect.
        An override launches at most `allow` instances, and then gives `code` and perhaps a `stop`.
        """
        self.services.faults.rules.append(rule)

    def forget_rules(self) -> None:
        self.services.faults.rules = []

    def delay(self, **seconds: float) -> None:
        self.services.faults.delays |= seconds

    def advance(self, seconds: float) -> None:
        self.services.faults.skipped += seconds

    def empty_bucket(self, action: str, debt: float) -> None:
        """As if another caller in the account had used it all up."""
        self.services.faults.tokens[action] = (-debt, self.services.faults.now())

    def protect(self, instance: str) -> None:
        self.services.instances.protected.add(instance)

    def heal(self) -> None:
        """Ends every fault, and lets an hour pass."""
        faults = self.services.faults
        faults.rules, faults.delays, self.services.instances.protected = [], {}, set()
        self.advance(3600)

    def add_template(self, name: str, tags: Tags) -> None:
        request = {"LaunchTemplateName": name, "LaunchTemplateData": {"ImageId": "ami-0"}}
        self.services.fleets.create_template(request | {"TagSpecifications": tagged("launch-template", tags)})

    def lose_templates(self) -> None:
        for name in self.templates():
            self.call("ec2", "DeleteLaunchTemplate", {"LaunchTemplateName": name})
        self.services.fleets.templates.clear()

    def add_image(self, **image: Any) -> str:
        return self.services.market.add_image(**image)

    def public_image(self, parameter: str) -> str:
        return str(self.services.market.public_parameter("/aws/service/" + parameter)["Parameter"]["Value"])

    def cluster(self) -> Json:
        return dict(self.services.cluster)

    def set_price(self, instance_type: str, dollars: float) -> None:
        self.services.market.prices[instance_type] = dollars

    def allow(self, action: str) -> None:
        self.services.policy.statements.append({"Action": action, "Resource": "*"})

    def deny(self, action: str) -> None:
        for statement in self.services.policy.statements:
            statement["Action"] = [allowed for allowed in listed(statement["Action"]) if allowed != action]

    def reserve(self, name: str, ends_in: float | None = None, **fields: Any) -> None:
        """Adds a capacity reservation, or changes one. Its `State` ends it."""
        self.services.instances.placement.reserve(name, ends_in, fields)

    def add_group(self, name: str, **fields: Any) -> None:
        group = {"GroupId": f"pg-{name}", "GroupName": name, "State": "available"}
        self.services.instances.placement.groups[group["GroupId"]] = group | fields

    def shift(self, away: Sequence[str], applied: str = "APPLIED", seconds: float = 3600) -> None:
        """Registers the cluster for zonal shift, and shifts it away from these zones."""
        ids = {
            it["AvailabilityZone"]: it["AvailabilityZoneId"]
            for it in self.call("ec2", "DescribeSubnets", {})["Subnets"]
        }
        shift = {"appliedStatus": applied, "expiryTime": time.time() + seconds}
        self.services.shifts = [shift | {"awayFrom": ids[zone]} for zone in away]

    def commit(self, plans: list[Json], reserved: list[Json]) -> None:
        self.services.savings_plans, self.services.reserved_instances = plans, reserved

    def sell_spot_in(self, zones: list[str]) -> None:
        self.services.market.zones_with_spot = zones

    def release_image(self, parameter: str, name: str) -> str:
        """Points a public parameter at a new image."""
        market = self.services.market
        market.parameters["/aws/service/" + parameter] = market.add_image(name, owner="amazon", day=2)
        return market.parameters["/aws/service/" + parameter]

    def change_image(self, image: str, **fields: Any) -> None:
        self.services.market.images[image] |= fields

    def set_cluster(self, **fields: Any) -> None:
        self.services.version = fields.pop("version", self.services.version)
        self.services.cluster |= fields

    def forget(self, instance: str) -> None:
        """As EC2 does, about an hour after an instance has ended."""
        self.services.instances.visible_at[instance] = float("inf")

    def send(self, body: str) -> None:
        self.call("sqs", "SendMessage", {"QueueUrl": self.services.moto.queue_url, "MessageBody": body})

    def queue_length(self) -> int:
        request = {"QueueUrl": self.services.moto.queue_url, "AttributeNames": ["All"]}
        counts = self.call("sqs", "GetQueueAttributes", request)["Attributes"]
        return int(counts["ApproximateNumberOfMessages"]) + int(counts["ApproximateNumberOfMessagesNotVisible"])

    def report_status(self, **status: Any) -> None:
        self.services.statuses.append(status)

    def run_instance(
        self, tags: Tags, groups: Sequence[str] = (), template: Json | None = None, **parameters: Any
    ) -> str:
        """Launches as something other than Tenon would. With `UserData` the machine boots."""
        request = {"ImageId": "ami-0", "MinCount": 1, "MaxCount": 1, "TagSpecifications": tagged("instance", tags)}
        name: str = self.call("ec2", "RunInstances", request | parameters)["Instances"][0]["InstanceId"]
        if "UserData" in parameters:
            self.services.instances.boot(
                [name], {"NetworkInterfaces": [{"Groups": groups}]} | (template or {}), "on-demand"
            )
        self.services.instances.refresh([name])
        return name

    def terminate(self, instance: str) -> None:
        self.services.instances.end([instance])
