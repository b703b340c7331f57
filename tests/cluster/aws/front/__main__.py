"""A loopback front for moto that enforces an IAM policy and behaves as badly as EC2 may.

Arguments: a sandbox's directory, the policy, and a pattern for the instance types on offer.
It prints its port, then answers one line of JSON for each on standard input, and ends with that input.
"""

import json
import os
import sys
import threading
import traceback
from contextlib import nullcontext
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import wire
from control import Control
from services import Services

LONGEST_HANG_SECONDS = 120

services = Services(*sys.argv[1:])
log: list[wire.Json] = []
turn = threading.RLock()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        region, service = self.headers["Authorization"].split("/")[2:4]
        model = services.moto.clients[service].meta.service_model
        operation, request = wire.read_request(model, self.path, self.headers, body)
        action = operation.name + " dry run" * request.get("DryRun", False)
        entry = {"action": action, "token": request.get("ClientToken"), "code": "", "message": ""}
        entry["count"] = request.get("TargetCapacitySpecification", {}).get("TotalTargetCapacity")
        with turn:
            rule = services.faults.take(action=action, service=service)
        try:
            if "code" in rule:
                raise wire.AwsError(rule["code"], "injected", rule.get("status", 400))
            with nullcontext() if operation.name == "ReceiveMessage" else turn:
                services.policy.signed_region = region
                answer = getattr(services, service.replace("-", "_"))
                status, text = 200, wire.write_reply(operation, answer(operation.name, request))
        except wire.AwsError as error:
            entry |= {} if error.code == "DryRunOperation" else {"code": error.code, "message": error.message}
            status, text = error.status, wire.write_error(operation, error)
        except Exception:  # noqa: BLE001 (the test fails on finding this in the log)
            entry |= {"code": "FrontCrashed", "message": traceback.format_exc()}
            status, text = 500, ""
        log.append(entry)
        if rule.get("hang"):
            self.connection.settimeout(LONGEST_HANG_SECONDS)
            self.rfile.read(1)
        if rule.get("hang") or rule.get("drop"):
            self.close_connection = True
            return
        self.send_response(status)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    do_GET = do_POST

    def log_message(self, format: str, *args: object) -> None:
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, request: object, client_address: object) -> None:
        if not isinstance(sys.exc_info()[1], OSError):
            log.append({"action": "", "code": "FrontCrashed", "message": traceback.format_exc()})


server = Server(("127.0.0.1", 0), Handler)
threading.Thread(target=server.serve_forever, daemon=True).start()
print(server.server_port, flush=True)
control = Control(services, log)
for line in sys.stdin:
    verb, arguments = json.loads(line)
    with turn:
        print(json.dumps(getattr(control, verb)(**arguments), default=str), flush=True)
os._exit(0)
