"""What can be measured of the suite `models` on CUDA with no GPU. `pytest -s` prints it."""

import json
from pathlib import Path

import cinter
import numpy as np
import on_mock
import pytest
from huggingface_hub import hf_hub_download
from nvrtc import census

from bench import store
from bench.workloads import SUITES


def on_a_dry_mock(path, shapes):
    script = on_mock.ROOT / "tests" / "python" / "census_on_mock.py"
    return json.loads(on_mock.python(script, path, json.dumps(shapes), MOCK_CUDA_DRY="1"))


@pytest.mark.parametrize("name", SUITES["models"])
def test_a_run_neither_waits_nor_spills(name, tmp_path):
    export = store.load(name)
    found = on_a_dry_mock(export.model, {port: x.shape for port, x in export.feeds().items()})
    found |= census(found.pop("source"), "sm_90", tmp_path)
    print(f"\n{name}: {found}")
    assert (found["waits"], found["spills"]) == (0, 0)
    assert found["instructions"] > 0
    # A library's call may take a kernel before it and one after, where the CPU has just one.
    assert (
        0
        < found["launches"]
        <= 3 * cinter.explain(cinter.read(export.model), "plan").count("launch")
    )
    # The weights once, and 128 MB for activations and the libraries' workspace.
    assert found["bytes"] <= export.model.stat().st_size + 2**27


def arena_on_the_cpu(path, shapes):
    model = cinter.load(path)
    model.run({port.name: np.ones(shapes[port.name], port.dtype) for port in model.inputs})
    return model.stats.arena_bytes


@pytest.mark.parametrize("name", ["encoder_block", "minilm"])
def test_a_long_input_takes_at_most_twice_the_memory_of_the_cpu(name):
    if name == "minilm":
        path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
        # Its table of positions ends at 512.
        shapes = dict.fromkeys(["input_ids", "attention_mask", "token_type_ids"], (10, 510))
    else:
        path = on_mock.ROOT / "examples" / "encoder_block.cir"
        ports = cinter.load(path).inputs
        shapes = {x.name: [4100 if size == "n" else size for size in x.shape] for x in ports}
    weights = Path(path).stat().st_size
    ours, cpu = on_a_dry_mock(path, shapes)["arena"], arena_on_the_cpu(path, shapes)
    print(f"\n{name}: {ours} bytes, and {cpu} on the CPU, beside {weights} of weights")
    assert ours + weights <= 2 * (cpu + weights)
