"""Calls the API server as this machine's kubelet."""

import base64
import http.client
import importlib
import json
import os
import signal
import ssl
import subprocess
import time
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit


def token(user: Any) -> str:
    if "exec" not in user:
        return str(user.get("token", ""))
    plugin = user["exec"]
    env = {**os.environ, **{entry["name"]: entry["value"] for entry in plugin.get("env") or []}}
    reply = subprocess.check_output([plugin["command"], *(plugin.get("args") or [])], env=env)
    return str(json.loads(reply)["status"]["token"])


def connect(kubeconfig: str) -> Any:
    """A function that gets or patches this machine's Node."""
    text = Path(kubeconfig).read_text()
    config = json.loads(text) if text.startswith("{") else importlib.import_module("yaml").safe_load(text)
    cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
    authority = base64.b64decode(cluster.get("certificate-authority-data", "")).decode() or None
    tls = ssl.create_default_context(cafile=cluster.get("certificate-authority"), cadata=authority)
    # From 3.13, Python refuses some certificates that the kubelet accepts.
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if "client-certificate" in user:
        tls.load_cert_chain(user["client-certificate"], user["client-key"])
    api = http.client.HTTPSConnection(urlsplit(cluster["server"]).netloc, timeout=10, context=tls)
    bearer = "Bearer " + token(user)

    def call(path: str, method: str, body: Any = None) -> Any:
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        api.request(method, path, body and json.dumps(body), {"Authorization": bearer, "Content-Type": kind})
        reply = api.getresponse()
        answer = json.load(reply)
        if reply.status >= 300 and (reply.status, method) != (404, "GET"):
            raise OSError(answer.get("message"))
        return answer

    group = "authentication.k8s.io/v1"
    me = call(f"/apis/{group}/selfsubjectreviews", "POST", {"apiVersion": group, "kind": "SelfSubjectReview"})
    return lambda *request: call("/api/v1/nodes/" + me["status"]["userInfo"]["username"].split(":")[-1], *request)


def persist(kubeconfig: str, seconds: int, action: Any) -> None:
    # The alarm ends the process, whatever it is waiting for.
    signal.alarm(seconds)
    while True:
        try:
            return print(action(connect(kubeconfig)))
        except (OSError, ValueError, http.client.HTTPException, subprocess.SubprocessError) as error:
            print(error, flush=True)
            time.sleep(1)
