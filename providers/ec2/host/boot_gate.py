"""boot_gate.py KUBECONFIG [SECONDS]: cordons this machine's Node after a restart."""

import sys
from pathlib import Path
from typing import Any

from node_api import persist


def close_gate(call: Any) -> str:
    node = call("GET")
    if node["metadata"].get("annotations", {}).get("tenon.sh/guarded") != "true":
        return "Tenon does not guard this node"
    reported = node["status"]["nodeInfo"]["bootID"]
    if reported == Path("/proc/sys/kernel/random/boot_id").read_text().strip():
        return "the kubelet has already reported this boot"
    notes = {"tenon.sh/ended-boot": reported}
    if not node["spec"].get("unschedulable"):
        notes["tenon.sh/hold"] = "Reboot"
    metadata = {"resourceVersion": node["metadata"]["resourceVersion"], "annotations": notes}
    call("PATCH", {"metadata": metadata, "spec": {"unschedulable": True}})
    return "closed the gate"


if Path(sys.argv[1]).exists():
    persist(sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 30, close_gate)
