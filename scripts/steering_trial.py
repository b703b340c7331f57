"""Apply manifests to a fresh sandbox, and compare what is really launched with the offline plan."""

import argparse
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

OPTIONAL = Path(__file__).resolve().parent.parent / "deploy" / "optional"
# No node joins before the whole burst has been planned for, so the first round is well defined.
BOOT_SECONDS = 15
PATIENCE_SECONDS = 600


def output(*command: str) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def workload_nodes(kubectl: list[str]) -> list[str] | None:
    """The node of each pod that is not a daemon's, once every pod is running."""
    fields = "{.status.phase} {.metadata.ownerReferences[0].kind} {.spec.nodeName}"
    if output(*kubectl, "get", "pods", "-A", "-o=name", "--field-selector=status.phase!=Running"):
        return None
    rows = output(*kubectl, "get", "pods", "-A", f'-o=jsonpath={{range .items[*]}}{fields}{{"\\n"}}{{end}}')
    return [row.split()[-1] for row in rows.splitlines() if "DaemonSet" not in row]


def trial(args: argparse.Namespace, directory: str, pods: int) -> tuple[list[str], list[dict[str, Any]]]:
    kubeconfig = Path(directory, "kubeconfig")
    kubectl = ["kubectl", f"--kubeconfig={kubeconfig}", f"--cache-dir={directory}/cache"]
    boot = [f"--boot-time={BOOT_SECONDS}s", f"--boot-jitter={args.stagger}"]
    command = [args.tenon, "sandbox", "up", "--dir", directory, *boot, *args.catalog]
    with subprocess.Popen(command, env={**os.environ, "TENON_STEERING": args.steering}) as sandbox:
        try:
            while not kubeconfig.exists() and sandbox.poll() is None:
                time.sleep(0.2)
            output(*kubectl, "apply", "-f", str(OPTIONAL / "bind.yaml"), "-f", args.manifests)
            deadline = time.monotonic() + PATIENCE_SECONDS
            while time.monotonic() < deadline:
                time.sleep(5)
                nodes = workload_nodes(kubectl)
                if nodes is not None and len(nodes) == pods:
                    return nodes, json.loads(output(args.tenon, "sandbox", "instances", "--dir", directory, "-ojson"))
            raise SystemExit(f"some pods were not running after {PATIENCE_SECONDS} s")
        finally:
            sandbox.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifests")
    parser.add_argument("--tenon", default="target/release/tenon")
    parser.add_argument("--catalog", type=lambda path: ["--catalog", path], default=[])
    parser.add_argument("--steering", default="nominate")
    parser.add_argument("--stagger", default="20s", help="nodes join at random within this time")
    args = parser.parse_args()

    plan = json.loads(output(args.tenon, "plan", "-f", args.manifests, "-ojson", *args.catalog))
    pods = sum(group["count"] for node in plan["nodes"] for group in node["pods"])
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as directory:
        nodes, instances = trial(args, directory, pods)

    def launched(instance: dict[str, Any]) -> float:
        return time.mktime(time.strptime(instance["launchTime"][:19], "%Y-%m-%dT%H:%M:%S"))

    first_round = {each["id"] for each in instances if launched(each) - launched(instances[0]) < BOOT_SECONDS}
    bound = sum(node.split(".")[0] in first_round for node in nodes)
    bill = sum(each["pricePerHour"] for each in instances if each["state"] != "terminated")
    print(
        f"{args.steering}: {bound / pods:.1%} of {pods} pods on the first round's {len(first_round)} nodes, "
        f"{len(instances) - len(first_round)} more launched, bill {bill / plan['pricePerHour']:.3f} of the plan, "
        f"{time.monotonic() - started:.0f} s"
    )


if __name__ == "__main__":
    main()
