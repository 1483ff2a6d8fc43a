"""What the backend holds beside PyTorch's own tensors."""

import gc
import re
from pathlib import Path

import pytest
import torch
from command import python
from torch import nn
from torch_cases import compiled


@pytest.fixture(autouse=True)
def _holding_no_model(models, monkeypatch):
    monkeypatch.undo()
    with torch.no_grad():
        compiled(nn.Linear(8, 8))(torch.ones(8))
    gc.collect()


def resident_bytes():
    return int(re.search(r"RssAnon:\s+(\d+)", Path("/proc/self/status").read_text())[1]) << 10


def test_all_graphs_share_one_packed_copy_which_goes_with_the_module():
    """In a process of its own, so that the heap which other tests leave plays no part."""
    code = """
        import gc, torch
        from torch import nn
        def resident(): return int(open("/proc/self/status").read().split("RssAnon:")[1].split()[0])
        torch.set_grad_enabled(False)
        torch.compile(nn.Linear(8, 8), backend="cinter")(torch.ones(8))
        module = nn.Sequential(nn.Embedding(4096, 2048), nn.Linear(2048, 8192, bias=False))
        ours = torch.compile(module, backend="cinter", options={"fallback": False})
        packed, before = module[1].weight.nbytes >> 10, resident()
        for length in 1, 2, 3: ours(torch.arange(length))
        print((resident() - before) / packed)
        del module, ours
        gc.collect()
        print((resident() - before) / packed)
    """
    held, left = map(float, python(code).split())
    assert 0.8 < held < 1.4
    assert left < -1


@pytest.mark.parametrize("dynamic", [False, True], ids=["a graph each", "one graph"])
def test_memory_for_earlier_sizes_is_given_up(dynamic):
    ours = compiled(lambda x: [x + i for i in range(8)], dynamic=dynamic)
    whole = torch.ones(1024, 10 * 1024)
    before = resident_bytes()
    for rows in 900, 950, 1000:
        results = sum(y.nbytes for y in ours(whole[:rows]))
    assert resident_bytes() - before < 1.4 * results


@pytest.mark.parametrize("graphs", [1, 2])
def test_training_keeps_its_activations_memory_only_while_sizes_are_steady(graphs):
    width = 8192 // graphs
    block = nn.Sequential(nn.Linear(4, width), nn.ReLU(), nn.Linear(width, 4))
    ours = compiled(block, dynamic=True)

    def held_after_step(rows):
        x = torch.ones(rows, 4, requires_grad=True)
        for _ in range(graphs):
            x = ours(x)
        x.sum().backward()
        return (resident_bytes() - before) / (rows * width * graphs * 4)

    before = 0
    held_after_step(5)
    before = resident_bytes()
    assert max(map(held_after_step, [2400, 2100, 2300])) < 0.3
    *_, steady = map(held_after_step, [2200] * 8)
    assert steady > 0.9
