"""The benchmark's kernels and two models run on OpenCL, and their CUDA compiles."""

import cinter
import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from nvrtc import spills
from real_models import padding_mask

from bench import store
from bench.answers import mismatch
from bench.workloads import SUITES

RUN = [*SUITES["kernels"], "gemv", "attention", "resnet18"]
COMPILED = [*SUITES["kernels"], *SUITES["dense"], "resnet18"]


@pytest.fixture(scope="module", autouse=True)
def exports():
    store.refresh(COMPILED)


@pytest.fixture(scope="module")
def minilm():
    return cinter.read(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))


@pytest.mark.parametrize("name", RUN)
def test_workload_matches_the_cpu(name):
    export = store.load(name)
    model = cinter.load(export.model, target="opencl")
    feeds = export.feeds()
    assert mismatch(model.run(feeds), cinter.load(export.model).run(feeds)) is None
    # Each of the two sums down the columns takes two stages, and a pass follows them.
    if name != "resnet18":
        assert model.stats.kernels == (5 if name == "standardize_columns" else 1)


def test_minilm_matches_the_cpu_from_one_compilation(minilm):
    model, on_cpu = cinter.compile(minilm, target="opencl"), cinter.compile(minilm)
    for lengths in ([1], [9, 4], [33]):
        mask = padding_mask(lengths)
        ids = np.random.default_rng(0).integers(1000, 30522, mask.shape)
        feeds = {"input_ids": ids, "attention_mask": mask, "token_type_ids": mask * 0}
        assert mismatch(model.run(feeds), on_cpu.run(feeds)) is None
    assert model.stats.compilations == 1


@pytest.mark.parametrize("skip", [[], ["call-library"]], ids=["library", "generated"])
@pytest.mark.parametrize("name", COMPILED)
def test_workload_compiles_without_spills(name, skip):
    assert spills({name: cinter.read(store.load(name).model)}, skip=skip) == {}


def test_minilm_compiles_without_spills(minilm):
    assert spills({"minilm": minilm}) == {}
