#!/usr/bin/python3
"""Stands in for the programs that join an EKS image to its cluster, which need EC2's metadata service.

Called as `nodeadm`, it configures containerd and the kubelet from the NodeConfig parts of the user data.
Called as `bootstrap.sh`, it does so from its arguments, and starts them.
"""

import argparse
import base64
import email
import json
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from typing import Any

import tomli_w
import yaml

Document = dict[str, Any]

SEED = Path("/mnt/seed")
AUTHORITY = "/etc/kubernetes/pki/ca.crt"
IDENTITY = "/etc/kubernetes/pki/node.pem"
TEMPLATE = Path("/usr/local/share/eks/containerd-config.toml")


def write(path: str, text: str) -> None:
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def merged(base: Document, added: Document) -> Document:
    both = {key: merged(base[key], it) for key, it in added.items() if type(base.get(key)) is type(it) is dict}
    return base | added | both


def configure(server: str, authority: str, kubelet: Document, flags: list[str], containerd: str) -> None:
    instance = json.loads((SEED / "meta-data").read_text())
    write(AUTHORITY, base64.b64decode(authority).decode())
    shutil.copy(SEED / "node.pem", IDENTITY)
    kubeconfig = {
        "clusters": [{"name": "own", "cluster": {"server": server, "certificate-authority": AUTHORITY}}],
        "users": [{"name": "own", "user": {"client-certificate": IDENTITY, "client-key": IDENTITY}}],
        "contexts": [{"name": "own", "context": {"cluster": "own", "user": "own"}}],
        "current-context": "own",
    }
    write("/var/lib/kubelet/kubeconfig", yaml.safe_dump(kubeconfig))
    defaults = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "authentication": {"x509": {"clientCAFile": AUTHORITY}},
        "cgroupDriver": "systemd",
        "evictionHard": {"memory.available": "100Mi", "nodefs.available": "10%", "nodefs.inodesFree": "5%"},
        "makeIPTablesUtilChains": False,
        "port": instance["kubelet-port"],
        "providerID": instance["provider-id"],
    }
    write("/etc/kubernetes/kubelet/config.json", json.dumps(merged(defaults, kubelet)))
    own = [f"--hostname-override={instance['local-hostname']}", f"--node-ip={instance['address']}"]
    write("/etc/eks/kubelet/environment", f"KUBELET_ARGS='{' '.join(own + flags)}'\n")
    write("/etc/containerd/config.toml", containerd)


def nodeadm() -> None:
    parts = email.message_from_bytes((SEED / "user-data").read_bytes()).walk()
    payloads = [
        part.get_payload(decode=True) for part in parts if part.get_content_type() == "application/node.eks.aws"
    ]
    spec: Document = {}
    tables: Document = {}
    flags: list[str] = []
    for payload in payloads:
        assert isinstance(payload, bytes)
        added = next(yaml.safe_load_all(payload)).get("spec") or {}
        flags += (added.get("kubelet") or {}).get("flags") or []
        tables = merged(tables, tomllib.loads((added.get("containerd") or {}).get("config") or ""))
        spec = merged(spec, added)
    if "cluster" in spec:
        is_schema_3 = any(name.startswith("io.containerd.cri.v1.") for name in tables.get("plugins", {}))
        template = TEMPLATE.with_suffix(".3.toml") if is_schema_3 else TEMPLATE
        containerd = tomli_w.dumps(merged(tomllib.loads(template.read_text()), tables))
        cluster, kubelet = spec["cluster"], spec.get("kubelet", {}).get("config", {})
        configure(cluster["apiServerEndpoint"], cluster["certificateAuthority"], kubelet, flags, containerd)
        write("/run/nodeadm/configured", "")


def bootstrap() -> None:
    parser = argparse.ArgumentParser(allow_abbrev=False)
    for name in ("--apiserver-endpoint", "--b64-cluster-ca"):
        parser.add_argument(name, required=True)
    parser.add_argument("--kubelet-extra-args", default="")
    # A value that starts with dashes has to be joined to its flag.
    words = "\0".join(sys.argv[1:]).replace("--kubelet-extra-args\0", "--kubelet-extra-args=").split("\0")
    given, _ = parser.parse_known_args(words)
    configure(given.apiserver_endpoint, given.b64_cluster_ca, {}, [given.kubelet_extra_args], TEMPLATE.read_text())
    subprocess.run(["systemctl", "enable", "--now", "containerd", "kubelet"], check=True)


{"nodeadm": nodeadm, "bootstrap.sh": bootstrap}[Path(sys.argv[0]).name]()
