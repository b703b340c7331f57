"""report_failure.py KUBECONFIG LOG: puts the end of a failed install's output on the Node, once that exists."""

import sys
from pathlib import Path

from node_api import persist

last_line = Path(sys.argv[2]).read_text(errors="replace").strip().rpartition("\n")[2]
patch = {"metadata": {"annotations": {"tenon.sh/install-failed": last_line[-300:]}}}
persist(sys.argv[1], 900, lambda call: call("PATCH", patch)["metadata"]["name"])
