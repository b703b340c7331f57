"""Answers each call: authorised by the policy, then from moto or in its place."""

from collections.abc import Callable, Iterable

from account import QUEUE, REGION, Moto, Sandbox, tags_of
from faults import Faults
from fleet import Fleets
from instances import Instances
from lists import Pager, filtered
from market import Market
from policy import Policy, arn
from wire import AwsError, Json


class Services:
    def __init__(self, sandbox_dir: str, policy_path: str, type_pattern: str) -> None:
        sandbox = Sandbox(sandbox_dir)
        account = sandbox.call("Describe")
        self.cluster = account["cluster"]
        self.moto, self.faults, self.pager = Moto(), Faults(), Pager()
        self.moto.furnish()
        self.policy = Policy(policy_path, self.cluster["name"])
        self.market = Market(account["catalog"]["shapes"], type_pattern)
        self.instances = Instances(self.moto, sandbox, self.faults, self.policy)
        self.fleets = Fleets(self.moto, self.market, self.instances, self.faults, self.policy)
        self.statuses: list[Json] = []
        # `None` while the cluster is not registered for zonal shift.
        self.shifts: list[Json] | None = None
        self.version = "1.34"
        self.reserved_instances: list[Json] = []
        # Each with its `rates`, by instance type.
        self.savings_plans: list[Json] = []

    def ec2(self, action: str, request: Json) -> Json:
        self.faults.spend(action)
        writes = {
            "CreateFleet": self.fleets.create,
            "CreateLaunchTemplate": self.fleets.create_template,
            "DeleteLaunchTemplate": self.fleets.delete_template,
            "CreateTags": self.instances.create_tags,
            "RunInstances": self.fleets.try_run,
            "TerminateInstances": self.instances.terminate,
        }
        if action in writes:
            return writes[action](request)
        self.policy.check(f"ec2:{action}")
        placement = self.instances.placement
        if action == "DescribePlacementGroups":
            return {"PlacementGroups": filtered(placement.list_groups(request), request)}
        if action == "DescribeReservedInstances":
            return {"ReservedInstances": filtered(self.reserved_instances, request)}
        lists: dict[str, tuple[str, Callable[[], Iterable[Json]]]] = {
            "DescribeCapacityReservations": ("CapacityReservations", lambda: placement.list_reservations(request)),
            "DescribeImages": ("Images", lambda: self.market.owned_images(request.get("Owners", []))),
            "DescribeInstances": ("Reservations", self.instances.visible),
            "DescribeInstanceStatus": ("InstanceStatuses", lambda: self.statuses),
            "DescribeInstanceTypeOfferings": ("InstanceTypeOfferings", self.market.offerings),
            "DescribeInstanceTypes": ("InstanceTypes", self.market.types.values),
            "DescribeLaunchTemplates": (
                "LaunchTemplates",
                lambda: [t["listed"] for t in self.fleets.templates.values()],
            ),
            "DescribeSecurityGroups": ("SecurityGroups", lambda: self.moto.call("ec2", action)["SecurityGroups"]),
            "DescribeSpotPriceHistory": ("SpotPriceHistory", lambda: self.market.spot_history(request)),
            "DescribeSubnets": ("Subnets", lambda: self.moto.call("ec2", action)["Subnets"]),
        }
        field, items = lists[action]
        reply = self.pager.page(field, request, lambda: filtered(items(), request))
        if field == "Reservations":
            reply[field] = [{"Instances": [instance]} for instance in reply[field]]
        return reply

    def eks(self, action: str, request: Json) -> Json:
        self.policy.check(f"eks:{action}", arn("eks", f"cluster/{request['name']}"))
        return {
            "cluster": {
                "arn": arn("eks", f"cluster/{request['name']}"),
                "version": self.version,
                "endpoint": self.cluster["apiServerEndpoint"],
                "certificateAuthority": {"data": self.cluster["certificateAuthority"]},
                "kubernetesNetworkConfig": {"serviceIpv4Cidr": self.cluster["cidr"]},
            }
        }

    def arc_zonal_shift(self, action: str, request: Json) -> Json:
        self.policy.check(
            f"arc-zonal-shift:{action}", context={"arc-zonal-shift:ResourceIdentifier": request["resourceIdentifier"]}
        )
        if self.shifts is None:
            raise AwsError("ResourceNotFoundException", "the resource is not registered", 404)
        usual = {"zonalShiftId": "1", "startTime": 0, "comment": ""} | request
        return {"appliedWeights": {}, "zonalShifts": [usual | shift for shift in self.shifts]}

    def savingsplans(self, action: str, request: Json) -> Json:
        self.policy.check(f"savingsplans:{action}")
        if action == "DescribeSavingsPlans":
            plans = [plan for plan in self.savings_plans if plan["state"] in request["states"]]
            return self.pager.page("savingsPlans", request, lambda: plans, "nextToken")
        wanted = {each["name"]: each["values"] for each in request["filters"]}
        assert wanted == {
            "region": [REGION],
            "productType": ["EC2"],
            "productDescription": ["Linux/UNIX"],
            "tenancy": ["shared"],
        }
        plan = next(plan for plan in self.savings_plans if plan["savingsPlanId"] == request["savingsPlanId"])
        rates = [
            {"rate": rate, "properties": [{"name": "instanceType", "value": name}]}
            for name, rate in plan["rates"].items()
        ]
        return self.pager.page("searchResults", request, lambda: rates, "nextToken")

    def iam(self, action: str, request: Json) -> Json:
        name = request.get("InstanceProfileName", "")
        resource = arn("iam", f"instance-profile/{name}")
        if action == "ListInstanceProfiles":
            self.policy.check(f"iam:{action}")
            # moto ignores the prefix.
            profiles = self.moto.call("iam", action)["InstanceProfiles"]
            profiles = [profile for profile in profiles if profile["Path"].startswith(request["PathPrefix"])]
            reply = self.pager.page("InstanceProfiles", request, lambda: profiles, "Marker")
            return reply | {"IsTruncated": "Marker" in reply}
        if action == "CreateInstanceProfile":
            for needed in (action, "TagInstanceProfile"):
                self.policy.check(f"iam:{needed}", resource, added=tags_of(request), present=tags_of(request))
            self.fleets.profiles_visible_at[name] = self.faults.after("profile")
        else:
            profiles = self.moto.call("iam", "ListInstanceProfiles")["InstanceProfiles"]
            exists = any(profile["InstanceProfileName"] == name for profile in profiles)
            profile = self.moto.call("iam", "GetInstanceProfile", InstanceProfileName=name) if exists else {}
            self.policy.check(f"iam:{action}", resource, present=tags_of(profile.get("InstanceProfile", {})))
        return self.moto.call("iam", action, **request)

    def pricing(self, action: str, request: Json) -> Json:
        self.policy.check(f"pricing:{action}")
        return self.pager.page("PriceList", request, lambda: self.market.products(request))

    def sqs(self, action: str, request: Json) -> Json:
        self.policy.check(f"sqs:{action}", arn("sqs", request.get("QueueName", QUEUE)))
        return self.moto.call("sqs", action, **request)

    def ssm(self, action: str, request: Json) -> Json:
        self.policy.check(f"ssm:{action}", arn("ssm", "parameter/" + request["Name"].lstrip("/")))
        if request["Name"].startswith("/aws/service/"):
            return self.market.public_parameter(request["Name"])
        return self.moto.call("ssm", action, **request)
