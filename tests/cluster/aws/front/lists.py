"""Filters and pages as EC2 documents them, and as awkwardly as it may."""

import itertools
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from typing import Any

from account import tags_of
from wire import AwsError, Json

FIELDS: dict[str, Callable[[Json], Iterable[str]]] = {
    "event.code": lambda item: [event["Code"] for event in item.get("Events", [])],
    "group-id": lambda item: [item["GroupId"]],
    "group-name": lambda item: [item["GroupName"]],
    "image-id": lambda item: [item["ImageId"]],
    "instance-id": lambda item: [item["InstanceId"]],
    "instance-match-criteria": lambda item: [item["InstanceMatchCriteria"]],
    "instance-state-name": lambda item: [item["State"]["Name"]],
    "instance-status.status": lambda item: [item.get("InstanceStatus", {}).get("Status", "ok")],
    "name": lambda item: [item["Name"]],
    "owner-id": lambda item: [item["OwnerId"]],
    "placement-group-name": lambda item: [item["Placement"].get("GroupName", "")],
    "state": lambda item: [item["State"]],
    "subnet-id": lambda item: [item["SubnetId"]],
    "supported-virtualization-type": lambda item: item["SupportedVirtualizationTypes"],
    "system-status.status": lambda item: [item.get("SystemStatus", {}).get("Status", "ok")],
    "tag-key": tags_of,
}
LARGEST_PAGES = {"InstanceTypes": 100, "LaunchTemplates": 200, "PriceList": 100}


def values_of(item: Json, name: str) -> Iterable[str]:
    if name.startswith("tag:"):
        return [value for key, value in tags_of(item).items() if key == name.removeprefix("tag:")]
    return FIELDS[name](item)


def matches(value: str, patterns: list[str]) -> bool:
    return value in patterns or any(fnmatchcase(value, each) for each in patterns if "*" in each or "?" in each)


def filtered(items: Iterable[Json], request: Json) -> list[Json]:
    filters = request.get("Filters", [])
    if sum(len(each["Values"]) for each in filters) > 200:
        raise AwsError("FilterLimitExceeded")
    return [
        item
        for item in items
        if all(any(matches(value, each["Values"]) for value in values_of(item, each["Name"])) for each in filters)
    ]


class Pager:
    """The first page of a list holds one item and the second none, so a reader must follow the tokens."""

    def __init__(self) -> None:
        self.rests: dict[str, tuple[int, list[Any]]] = {}
        self.serial = itertools.count()

    def page(self, field: str, request: Json, fetch: Callable[[], list[Any]], token: str = "NextToken") -> Json:
        size = request.get("MaxResults", LARGEST_PAGES.get(field, 1000))
        if size > LARGEST_PAGES.get(field, 1000):
            raise AwsError("InvalidParameterValue", f"MaxResults may not be {size}")
        number, items = self.rests[request[token]] if token in request else (0, fetch())
        size = {0: 1, 1: 0}.get(number, size)
        reply: Json = {field: items[:size]}
        if items[size:]:
            reply[token] = f"page-{next(self.serial)}"
            self.rests[reply[token]] = (number + 1, items[size:])
        return reply
