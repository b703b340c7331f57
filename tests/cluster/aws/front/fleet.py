"""Launch templates and CreateFleet: the validation, choice, tokens and errors that moto leaves out."""

import base64
import re

import templates
from account import Moto, tags_for, tags_of
from faults import Faults
from instances import Instances
from market import Market
from placement import reservation_of
from policy import Policy, arn
from wire import AwsError, Json

NO_TEMPLATE = "InvalidLaunchTemplateName.NotFoundException"
OPTIONS = {"spot": "SpotOptions", "on-demand": "OnDemandOptions", "reserved-capacity": "ReservedCapacityOptions"}
# An override, and its template's name.
Option = tuple[Json, str]


class Fleets:
    def __init__(self, moto: Moto, market: Market, instances: Instances, faults: Faults, policy: Policy) -> None:
        self.moto, self.market, self.instances, self.faults, self.policy = moto, market, instances, faults, policy
        self.templates: dict[str, Json] = {}
        self.profiles_visible_at: dict[str, float] = {}
        self.tokens: dict[str, tuple[Json, Json]] = {}

    def create_template(self, request: Json) -> Json:
        name, data = request["LaunchTemplateName"], request["LaunchTemplateData"]
        tags = tags_for(request, "launch-template")
        self.policy.check_creation("CreateLaunchTemplate", "launch-template", tags)
        if not re.fullmatch(r"[A-Za-z0-9().\-/_]{3,128}", name):
            raise AwsError("InvalidLaunchTemplateName.MalformedException")
        if len(base64.b64decode(data.get("UserData", ""))) > 16 * 1024:
            raise AwsError("InvalidUserData.Malformed", "User data is limited to 16384 bytes")
        if self.policy.signed_region.startswith("us-iso") and "HttpProtocolIpv6" in data.get("MetadataOptions", {}):
            raise AwsError("UnknownParameter", "The parameter HttpProtocolIpv6 is not recognized")
        reply = self.moto.call("ec2", "CreateLaunchTemplate", **request)
        listed = reply["LaunchTemplate"] | {"Tags": request["TagSpecifications"][0]["Tags"]}
        self.templates[name] = {"listed": listed, "data": data, "visible_at": self.faults.after("template")}
        return reply

    def template(self, name: str) -> Json:
        if name not in self.templates or self.faults.now() < self.templates[name]["visible_at"]:
            raise AwsError(NO_TEMPLATE, f"The specified launch template, with template name {name}, does not exist.")
        return self.templates[name]

    def delete_template(self, request: Json) -> Json:
        name = request["LaunchTemplateName"]
        present = tags_of(self.template(name)["listed"])
        self.policy.check("ec2:DeleteLaunchTemplate", arn("ec2", "launch-template/old"), present=present)
        del self.templates[name]
        return self.moto.call("ec2", "DeleteLaunchTemplate", **request)

    def create(self, request: Json) -> Json:
        token = request.pop("ClientToken")
        if request.get("DryRun"):
            self.ranked(request)
            raise AwsError("DryRunOperation", status=412)
        if len(token) > 64 or not token.isascii():
            raise AwsError("InvalidParameterValue", "a client token has up to 64 ASCII characters")
        if token not in self.tokens:
            self.tokens[token] = (request, self.launch(request, self.ranked(request)))
        first, reply = self.tokens[token]
        if first != request:
            raise AwsError("IdempotentParameterMismatch")
        return reply

    def ranked(self, request: Json) -> list[Option]:
        """Each override with its template's name, in the order that the strategy would try them."""
        is_spot = request["TargetCapacitySpecification"]["DefaultTargetCapacityType"] == "spot"
        options = []
        for config in request["LaunchTemplateConfigs"]:
            name = config["LaunchTemplateSpecification"]["LaunchTemplateName"]
            self.authorize(request, self.template(name), is_spot)
            options += [(override, name) for override in config["Overrides"]]
        if len({(override["InstanceType"], override["AvailabilityZone"]) for override, _ in options}) < len(options):
            raise AwsError("InvalidFleetConfig", "The fleet configuration contains duplicate instance pools.")
        kind = request["TargetCapacitySpecification"]["DefaultTargetCapacityType"]
        if [field for field in OPTIONS.values() if field in request] != [OPTIONS[it] for it in OPTIONS if it == kind]:
            raise AwsError("InvalidParameterCombination", f"these are not the options of a {kind} fleet")
        strategy = request.get(OPTIONS.get(kind, ""), {}).get("AllocationStrategy", "")

        def rank(option: Option) -> float:
            price = self.market.price(option[0]["InstanceType"], option[0]["AvailabilityZone"], is_spot)
            return float(option[0]["Priority"]) if strategy.endswith("prioritized") else price

        return sorted(options, key=rank)

    def authorize(self, request: Json, template: Json, is_spot: bool) -> None:
        for action in ("ec2:CreateFleet", "ec2:RunInstances"):
            self.policy.check(action, arn("ec2", "launch-template/old"), present=tags_of(template["listed"]))
            data = template["data"]
            kinds = ["capacity-reservation"] * bool(reservation_of(data))
            kinds += ["placement-group"] * ("GroupId" in data.get("Placement", {}))
            for kind in ["image", "subnet", "security-group", *kinds]:
                self.policy.check(action, arn("ec2", f"{kind}/old"))
        for kind in ("fleet", "instance", "volume"):
            self.policy.check_creation("CreateFleet", kind, tags_for(request, kind))
        for kind in ["network-interface"] + ["spot-instances-request"] * is_spot:
            self.policy.check_creation("RunInstances", kind, tags_for(template["data"], kind))

    def try_run(self, request: Json) -> Json:
        """RunInstances, which is only ever asked for as a dry run."""
        assert request["DryRun"] and request["NetworkInterfaces"][0]["SubnetId"]
        template = self.template(request["LaunchTemplate"]["LaunchTemplateName"])
        self.policy.check("ec2:RunInstances", arn("ec2", "launch-template/old"), present=tags_of(template["listed"]))
        for kind in ("instance", "volume", "network-interface"):
            self.policy.check_creation("RunInstances", kind, tags_for(request, kind))
        if mistake := self.mistake(request, template["data"]):
            raise AwsError(mistake["code"], mistake.get("message", ""))
        self.policy.check_role(self.role(template["data"]) or "")
        raise AwsError("DryRunOperation", status=412)

    def role(self, template: Json) -> str | None:
        name = template["IamInstanceProfile"]["Name"]
        profiles = self.moto.call("iam", "ListInstanceProfiles")["InstanceProfiles"]
        return next(
            (role["RoleName"] for it in profiles if it["InstanceProfileName"] == name for role in it["Roles"]), None
        )

    def launch(self, request: Json, options: list[Option]) -> Json:
        target = request["TargetCapacitySpecification"]
        capacity_type, wanted = target["DefaultTargetCapacityType"], target["TotalTargetCapacity"]
        self.faults.spend("launched", wanted)
        reply: Json = {"FleetId": "fleet-0", "Instances": [], "Errors": []}
        for override, name in options:
            echo = {"Lifecycle": capacity_type, "LaunchTemplateAndOverrides": {"Overrides": override}}
            data = self.templates[name]["data"]
            if mistake := self.mistake(override, data):
                # EC2 reports a lack of capacity beside the real cause.
                reply["Errors"].append(echo | {"ErrorCode": "UnfulfillableCapacity", "ErrorMessage": "no capacity"})
            rule = mistake or self.faults.take(
                fleet=True,
                type=override["InstanceType"],
                zone=override["AvailabilityZone"],
                subnet=override["SubnetId"],
                capacityType=capacity_type,
            )
            rule = rule or self.instances.placement.limit(override, data, capacity_type)
            count = min(wanted, rule.get("allow", 0)) if rule else wanted
            if count:
                ids = self.run(request, override, name, count)
                is_bare = rule.get("noEcho")
                reply["Instances"].append({"InstanceIds": ids} | ({} if is_bare else echo))
                wanted -= count
            if not wanted:
                break
            if "allow" in rule:
                rule["allow"] = 0
            if "code" in rule:
                reply["Errors"].append(
                    echo | {"ErrorCode": rule["code"], "ErrorMessage": rule.get("message", "injected")}
                )
            if rule.get("stop"):
                break
        return reply

    def mistake(self, override: Json, template: Json) -> Json:
        image = self.market.images.get(override["ImageId"])
        if not image:
            return {"code": "InvalidAMIID.NotFound"}
        arches = self.market.types[override["InstanceType"]]["ProcessorInfo"]["SupportedArchitectures"]
        if image["Architecture"] not in arches:
            return {"code": "InvalidParameterValue", "message": "the architectures of type and image differ"}
        name = template["IamInstanceProfile"]["Name"]
        if self.faults.now() < self.profiles_visible_at.get(name, 0) or not self.role(template):
            return {"code": "InvalidParameterValue", "message": "Invalid IAM Instance Profile name"}
        network = self.market.types[override["InstanceType"]]["NetworkInfo"]
        return templates.of_volumes(template) or templates.of_interfaces(template, network)

    def run(self, request: Json, override: Json, name: str, count: int) -> list[str]:
        data = self.templates[name]["data"]
        self.policy.check_role(self.role(data) or "")
        # moto knows only these two.
        kind = "spot" if "SpotOptions" in request else "on-demand"
        target = {"TotalTargetCapacity": count, "DefaultTargetCapacityType": kind}
        template = {"LaunchTemplateName": name, "Version": "$Latest"}
        config = {"LaunchTemplateSpecification": template, "Overrides": [override]}
        one = request | {"TargetCapacitySpecification": target, "LaunchTemplateConfigs": [config]}
        one.pop("ReservedCapacityOptions", None)
        launched = self.moto.call("ec2", "CreateFleet", **one)["Instances"]
        ids = [each for entry in launched for each in entry["InstanceIds"]]
        self.instances.boot(ids, data, kind)
        return ids
