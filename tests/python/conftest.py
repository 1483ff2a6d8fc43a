import os
import sys
from pathlib import Path

import pytest

# ONNX Runtime reports usage over the network unless told not to before it loads.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

# No test depends on what its user has tuned.
os.environ["CINTER_TUNING_DIR"] = os.devnull

# Nor does any write to the user's cache.
os.environ["CINTER_CACHE_DIR"] = str(Path(__file__).resolve().parents[2] / "build" / "cache")

# `bench` lives in the repository and is never installed.
sys.path.append(str(Path(__file__).resolve().parents[2]))


@pytest.fixture
def here(tmp_path, monkeypatch):
    """The test runs in an empty folder."""
    monkeypatch.chdir(tmp_path)
    return tmp_path
