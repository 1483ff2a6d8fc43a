"""`cinter.ray`, on a real cluster that listens only on loopback."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

# A network of its own, which has nothing but loopback.
APART = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


def test_every_row_comes_once_though_a_worker_is_killed(here):
    can_be_apart = subprocess.run([*APART, "true"], capture_output=True).returncode == 0
    job = Path(__file__).parents[1] / "ray_job.py"
    environment = os.environ | QUIET | {"PYTHONPATH": os.pathsep.join(sys.path)}
    # Ray's sockets need a short path.
    with tempfile.TemporaryDirectory() as short:
        command = [*(APART if can_be_apart else []), sys.executable, job, short]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=400)
    assert "every row came once" in done.stdout, done.stderr[-4000:]
