"""moto's server, holding an account as Karpenter's getting-started guide leaves it."""

import json
import logging
import socket
from pathlib import Path
from typing import Any

import boto3
from botocore.config import Config
from botocore.exceptions import ClientError
from moto.server import ThreadedMotoServer
from wire import AwsError, Json, Tags

ACCOUNT = "123456789012"
REGION = "us-east-1"
ZONES = [REGION + letter for letter in "abc"]
QUEUE = "interruptions"


def tags_of(resource: Json) -> Tags:
    return {tag["Key"]: tag["Value"] for tag in resource.get("Tags", [])}


def tags_for(request: Json, kind: str) -> Tags:
    """The tags that a request puts on the resources of one kind that it creates."""
    specifications = request.get("TagSpecifications", [])
    return next((tags_of(each) for each in specifications if each["ResourceType"] == kind), {})


def tagged(kind: str, tags: Tags) -> list[Json]:
    return [{"ResourceType": kind, "Tags": [{"Key": key, "Value": value} for key, value in tags.items()]}]


class Sandbox:
    """The sandbox's simulated cloud, which runs the kubelets."""

    def __init__(self, directory: str) -> None:
        self.port = int(Path(directory, "cloud.address").read_text().rsplit(":", 1)[1])

    def call(self, request: object) -> Any:
        with socket.create_connection(("127.0.0.1", self.port)) as connection:
            connection.sendall(json.dumps(request).encode() + b"\n")
            return json.loads(connection.makefile().readline())


class Moto:
    def __init__(self) -> None:
        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
        server.start()
        settings = {
            "endpoint_url": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
            "config": Config(retries={"total_max_attempts": 1}),
        }
        names = ("arc-zonal-shift", "ec2", "eks", "iam", "pricing", "savingsplans", "sqs", "ssm")
        self.clients = {name: boto3.client(name, **settings) for name in names}

    def call(self, service: str, action: str, **parameters: Any) -> Json:
        client = self.clients[service]
        method = next(method for method, name in client.meta.method_to_api_mapping.items() if name == action)
        try:
            reply: Json = getattr(client, method)(**parameters)
        except ClientError as error:
            details, status = error.response["Error"], error.response["ResponseMetadata"]["HTTPStatusCode"]
            raise AwsError(details["Code"], details.get("Message", ""), status) from error
        del reply["ResponseMetadata"]
        return reply

    def furnish(self) -> None:
        """Two subnets in the first zone and one in each other, a security group, two roles and the queue."""
        vpc = self.call("ec2", "CreateVpc", CidrBlock="10.0.0.0/16")["Vpc"]["VpcId"]
        discovery = {"karpenter.sh/discovery": "test"}
        layout = [("a", "10.0.0.0/19"), ("a-small", "10.0.32.0/20"), ("b", "10.0.64.0/19"), ("c", "10.0.96.0/19")]
        for name, block in layout:
            tags = tagged("subnet", discovery | {"Name": name})
            zone = REGION + name[0]
            self.call("ec2", "CreateSubnet", VpcId=vpc, CidrBlock=block, AvailabilityZone=zone, TagSpecifications=tags)
        for name, own in [("nodes", discovery), ("extra", {"Name": "extra"})]:
            tags = tagged("security-group", own)
            self.call("ec2", "CreateSecurityGroup", VpcId=vpc, GroupName=name, Description=name, TagSpecifications=tags)
        for role in ("node", "node-2"):
            self.call("iam", "CreateRole", RoleName=role, AssumeRolePolicyDocument="{}")
        self.queue_url = self.call("sqs", "CreateQueue", QueueName=QUEUE)["QueueUrl"]
