"""Tests that need an NVIDIA GPU. `./dev gpu-check` deals them out to several processes."""

import sys
from pathlib import Path

import pytest

from bench.gpu import rehearsal

sys.path.append(str(Path(__file__).resolve().parents[1] / "python"))


def pytest_addoption(parser):
    parser.addoption("--shard", default="0/1", help="I/N: only each Nth test, from the Ith")
    parser.addoption("--rehearse", action="store_true", help="CUDA is the mock")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    first, step = map(int, config.getoption("shard").split("/"))
    items[:] = items[first::step]


@pytest.fixture(scope="session")
def torch_on_gpu(pytestconfig):
    """PyTorch, its module for the device, and the device's name."""
    stand_in = pytestconfig.getoption("rehearse") and rehearsal.stand_in()
    import torch

    return (torch, stand_in, "cpu") if stand_in else (torch, torch.cuda, "cuda")
