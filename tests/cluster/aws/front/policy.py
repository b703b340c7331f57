"""Judges requests by an IAM policy. An operator that is not known here is an error, not a pass."""

import json
import re
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from account import ACCOUNT, QUEUE, REGION
from wire import AwsError, Json, Tags


def arn(service: str, resource: str) -> str:
    region = "" if service == "iam" else REGION
    is_public = resource.startswith(("image/", "parameter/aws/"))
    return f"arn:aws:{service}:{region}:{'' if is_public else ACCOUNT}:{resource}"


def listed(value: str | list[str]) -> list[str]:
    return value if isinstance(value, list) else [value]


def holds(operator: str, actual: Any, allowed: list[str]) -> bool:
    match operator:
        case "StringEquals":
            return actual in allowed
        case "StringEqualsIfExists":
            return actual is None or actual in allowed
        case "StringLike":
            return actual is not None and any(fnmatchcase(actual, pattern) for pattern in allowed)
        case "ForAllValues:StringEquals":
            return all(value in allowed for value in actual or [])
    raise ValueError(f"the operator {operator} is not implemented")


class Policy:
    def __init__(self, path: str, cluster: str) -> None:
        """The file is a policy, or Karpenter's CloudFormation template."""
        values = {
            "AWS_ACCOUNT_ID": ACCOUNT,
            "AWS_REGION": REGION,
            "CLUSTER_NAME": cluster,
            "INTERRUPTION_QUEUE": QUEUE,
            "NODE_ROLE": "node*",
        }
        values |= {
            "AWS::AccountId": ACCOUNT,
            "AWS::Partition": "aws",
            "AWS::Region": REGION,
            "ClusterName": cluster,
            "KarpenterInterruptionQueue.Arn": arn("sqs", QUEUE),
            "KarpenterNodeRole.Arn": arn("iam", "role/node*"),
        }
        text = re.sub(r"\$\{(.+?)\}", lambda found: values.get(found[1], found[0]), Path(path).read_text())
        documents = re.split(r"PolicyDocument: !Sub \|\s+", text)[1:] or [text]
        self.statements = [each for part in documents for each in json.JSONDecoder().raw_decode(part)[0]["Statement"]]
        assert all(statement["Effect"] == "Allow" for statement in self.statements)
        # That of the request in hand, by its signature. The account itself is always in REGION.
        self.signed_region = REGION

    def check(
        self,
        action: str,
        resource: str = "*",
        added: Tags | None = None,
        present: Tags | None = None,
        context: Json | None = None,
    ) -> None:
        """`added` are the tags in the request, and `present` those on the resource."""
        context = {"aws:RequestedRegion": REGION, "aws:TagKeys": list(added or {})} | (context or {})
        context |= {f"aws:RequestTag/{key}": value for key, value in (added or {}).items()}
        context |= {f"aws:ResourceTag/{key}": value for key, value in (present or {}).items()}
        if not any(self.allows(statement, action, resource, context) for statement in self.statements):
            code = "UnauthorizedOperation" if action.startswith("ec2:") else "AccessDenied"
            raise AwsError(code, f"the policy does not allow {action} on {resource}", 403)

    def check_creation(self, action: str, kind: str, tags: Tags) -> None:
        self.check(f"ec2:{action}", arn("ec2", f"{kind}/new"), added=tags)
        self.check("ec2:CreateTags", arn("ec2", f"{kind}/new"), added=tags, context={"ec2:CreateAction": action})

    def check_role(self, role: str) -> None:
        service = "ec2.amazonaws.com.cn" if self.signed_region.startswith("cn-") else "ec2.amazonaws.com"
        self.check("iam:PassRole", arn("iam", f"role/{role}"), context={"iam:PassedToService": service})

    @staticmethod
    def allows(statement: Json, action: str, resource: str, context: Json) -> bool:
        conditions = statement.get("Condition", {}).items()
        return (
            action in listed(statement["Action"])
            and any(fnmatchcase(resource, pattern) for pattern in listed(statement["Resource"]))
            and all(
                holds(operator, context.get(key), listed(allowed))
                for operator, keys in conditions
                for key, allowed in keys.items()
            )
        )
