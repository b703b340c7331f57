"""AWS's wire formats, to and from the dictionaries that boto3 speaks, by botocore's own models."""

import json
from datetime import datetime
from email.message import Message
from typing import Any
from urllib.parse import parse_qsl, unquote
from xml.sax.saxutils import escape

Json = dict[str, Any]
Tags = dict[str, str]


class AwsError(Exception):
    def __init__(self, code: str, message: str = "", status: int = 400) -> None:
        super().__init__(code)
        self.code, self.message, self.status = code, message or code, status


def read_request(model: Any, path: str, headers: Message, body: bytes) -> tuple[Any, Json]:
    """Returns the operation's model and its parameters."""
    if model.service_name == "eks":
        return model.operation_model("DescribeCluster"), {"name": path.rsplit("/", 1)[1]}
    if model.service_name == "arc-zonal-shift":
        return model.operation_model("GetManagedResource"), {"resourceIdentifier": unquote(path.rsplit("/", 1)[1])}
    if model.service_name == "savingsplans":
        return model.operation_model(path.lstrip("/")), json.loads(body)
    if target := headers.get("X-Amz-Target"):
        return model.operation_model(target.split(".")[1]), json.loads(body)
    tree: Json = {}
    for key, value in parse_qsl(body.decode(), keep_blank_values=True):
        *steps, last = key.split(".")
        branch = tree
        for step in steps:
            branch = branch.setdefault(step, {})
        branch[last] = value
    operation = model.operation_model(tree.pop("Action"))
    del tree["Version"]
    return operation, from_query(operation.input_shape, tree)


def from_query(shape: Any, value: Any) -> Any:
    match shape.type_name:
        case "structure":
            members = {query_name(name, member): (name, member) for name, member in shape.members.items()}
            return {members[key][0]: from_query(members[key][1], inner) for key, inner in value.items()}
        case "list":
            entries = value.get("member", value) if value else {}
            return [from_query(shape.member, entries[index]) for index in sorted(entries, key=int)]
        case "integer" | "long":
            return int(value)
        case "double" | "float":
            return float(value)
        case "boolean":
            return value == "true"
    return value


def query_name(name: str, shape: Any) -> str:
    name = str(shape.serialization.get("queryName") or shape.serialization.get("name", name))
    return name[0].upper() + name[1:]


def write_reply(operation: Any, reply: Json) -> str:
    protocol, name = operation.service_model.protocol, operation.name
    if protocol not in ("ec2", "query"):
        return json.dumps(reply, default=datetime.timestamp)
    body = to_xml(operation.output_shape, reply) if operation.output_shape else ""
    if protocol == "query":
        body = f"<{name}Result>{body}</{name}Result>"
    return f"<{name}Response>{body}</{name}Response>"


def to_xml(shape: Any, value: Any) -> str:
    if shape.type_name == "structure":
        known = ((name, shape.members[name], inner) for name, inner in value.items() if name in shape.members)
        return "".join(element(name, member, inner) for name, member, inner in known if inner is not None)
    if shape.type_name == "list":
        return "".join(element("member", shape.member, item) for item in value)
    if isinstance(value, datetime):
        return value.strftime("%Y-%m-%dT%H:%M:%SZ")
    return str(value).lower() if isinstance(value, bool) else escape(str(value))


def element(name: str, shape: Any, value: Any) -> str:
    tag = shape.serialization.get("name", name)
    return f"<{tag}>{to_xml(shape, value)}</{tag}>"


def write_error(operation: Any, error: AwsError) -> str:
    details = f"<Error><Code>{error.code}</Code><Message>{escape(error.message)}</Message></Error>"
    match operation.service_model.protocol:
        case "ec2":
            return f"<Response><Errors>{details}</Errors></Response>"
        case "query":
            return f"<ErrorResponse>{details}</ErrorResponse>"
    return json.dumps({"__type": error.code, "message": error.message})
