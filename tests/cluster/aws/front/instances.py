"""moto's instances as EC2 would show them: late, slow to change state, and booted from their user data."""

import base64

from account import Moto, Sandbox, tags_of
from faults import Faults
from placement import Placement
from policy import Policy, arn
from wire import AwsError, Json, Tags


class Instances:
    def __init__(self, moto: Moto, sandbox: Sandbox, faults: Faults, policy: Policy) -> None:
        self.moto, self.sandbox, self.faults, self.policy = moto, sandbox, faults, policy
        # moto takes seconds to describe hundreds, so its answer is kept until an instance changes.
        self.described: dict[str, Json] = {}
        self.visible_at: dict[str, float] = {}
        self.settled_at: dict[str, float] = {}
        self.templates: dict[str, Json] = {}
        self.protected: set[str] = set()
        self.placement = Placement(self.live)

    def boot(self, ids: list[str], template: Json, capacity_type: str) -> None:
        """`template` is the launch template's data, most of which moto does not apply."""
        self.refresh(ids)
        sizes = [volume["Ebs"]["VolumeSize"] for volume in template.get("BlockDeviceMappings", [])]
        for name in ids:
            self.visible_at[name] = self.faults.after("instance")
            self.settled_at[name] = self.faults.after("pending")
            self.templates[name] = template
            instance = self.described[name]
            stored = self.moto.call("ec2", "DescribeInstanceAttribute", InstanceId=name, Attribute="userData")
            option = {
                "offering": {
                    "instanceType": instance["InstanceType"],
                    "zone": instance["Placement"]["AvailabilityZone"],
                    "capacityType": capacity_type,
                },
                "image_id": instance["ImageId"],
                # Bottlerocket's first volume holds only the system.
                "disk_bytes": next((size for size in sizes if size > 4), 20) << 30,
                "user_data": base64.b64decode(stored["UserData"].get("Value", "")).decode(),
            }
            self.sandbox.call({"Boot": {"id": name, "option": option}})

    def refresh(self, ids: list[str]) -> None:
        for reservation in self.moto.call("ec2", "DescribeInstances", InstanceIds=ids)["Reservations"]:
            self.described |= {instance["InstanceId"]: instance for instance in reservation["Instances"]}

    def shown(self, name: str) -> Json:
        instance = dict(self.described[name])
        if self.faults.now() < self.settled_at.get(name, 0):
            instance["State"] = {"Name": "pending" if instance["State"]["Name"] == "running" else "shutting-down"}
        if template := self.templates.get(name):
            instance["SecurityGroups"] = [{"GroupId": group} for group in template["NetworkInterfaces"][0]["Groups"]]
            instance |= self.placement.shown(instance, template)
        return instance

    def live(self) -> list[Json]:
        return [it for it in map(self.shown, self.described) if it["State"]["Name"] != "terminated"]

    def visible(self) -> list[Json]:
        return [self.shown(name) for name in self.described if self.is_visible(name)]

    def is_visible(self, name: str) -> bool:
        return name in self.described and self.faults.now() >= self.visible_at.get(name, 0)

    def authorize(self, action: str, ids: list[str], added: Tags | None = None) -> None:
        """EC2 asks IAM first, and an instance that it does not know has no tags for a policy to match."""
        for name in ids:
            if not self.is_visible(name):
                self.policy.check(action, arn("ec2", "instance/unknown"), added)
                raise AwsError("InvalidInstanceID.NotFound", f"The instance ID '{name}' does not exist")
            self.policy.check(action, arn("ec2", f"instance/{name}"), added, tags_of(self.described[name]))

    def create_tags(self, request: Json) -> Json:
        self.authorize("ec2:CreateTags", request["Resources"], tags_of(request))
        self.moto.call("ec2", "CreateTags", **request)
        self.refresh(request["Resources"])
        return {}

    def terminate(self, request: Json) -> Json:
        ids = request["InstanceIds"]
        self.faults.spend("terminated", len(ids))
        self.authorize("ec2:TerminateInstances", ids)
        zones = {name: self.described[name]["Placement"]["AvailabilityZone"] for name in ids}
        blocked = {zones[name] for name in ids if name in self.protected}
        reply = self.end([name for name in ids if zones[name] not in blocked])
        if blocked:
            raise AwsError("OperationNotPermitted", "The instance may not be terminated")
        return reply

    def end(self, ids: list[str]) -> Json:
        if not ids:
            return {}
        for name in ids:
            if self.described[name]["State"]["Name"] != "terminated":
                self.settled_at[name] = self.faults.after("shutting-down")
            self.sandbox.call({"Terminate": {"id": name}})
        reply = self.moto.call("ec2", "TerminateInstances", InstanceIds=ids)
        self.refresh(ids)
        return reply
