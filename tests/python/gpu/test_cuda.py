"""CUDA without a GPU: what is assumed of NVIDIA's headers, and DLPack on a mock of its driver."""

import _ctypes
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import on_mock
import pytest
from on_mock import MOCK, ROOT

BLOCK = ROOT / "examples" / "encoder_block.cir"

needs_toolkit = pytest.mark.skipif(not shutil.which("nvcc"), reason="there is no CUDA toolkit")


def python(*arguments, **environment):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


@needs_toolkit
def test_nvcc_accepts_what_explain_prints(tmp_path):
    source = tmp_path / "kernels.cu"
    printed = python("-m", "cinter", "explain", BLOCK, "--target", "cuda", "--stage", "cuda")
    assert "__global__" in printed.stdout
    source.write_text(printed.stdout)
    subprocess.run(["nvcc", "--fmad=false", "-arch=sm_80", "-c", source], cwd=tmp_path, check=True)


@needs_toolkit
def test_the_declarations_agree_with_the_toolkit(tmp_path):
    source = ROOT / "tests" / "devices" / "cuda_headers.cu"
    libraries = ["-lcuda", "-lnvrtc", "-lcublasLt", "-lcudnn"]
    command = ["nvcc", "-std=c++20", "-w", f"-I{ROOT / 'src'}", source, *libraries]
    subprocess.run(command, cwd=tmp_path, check=True)


@pytest.mark.parametrize(
    ("target", "environment", "cause"),
    [
        ("cuda", {"CUDA_VISIBLE_DEVICES": ""}, r"needs NVIDIA's driver|no CUDA device 0"),
        ("opencl", {"OCL_ICD_VENDORS": str(ROOT / "docs")}, "no OpenCL device 0"),
    ],
)
def test_a_missing_gpu_is_an_error(target, environment, cause):
    result = python("-m", "cinter", "bench", BLOCK, "--target", target, **environment)
    assert (result.returncode, result.stdout) == (2, "")
    assert re.search(cause, result.stderr)


def test_dlpack_on_the_mock():
    result = python(Path(__file__).parents[1] / "dlpack_on_mock.py", LD_LIBRARY_PATH=str(MOCK))
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("name", ["torch", "generator"])
def test_rehearsed_on_the_mock(name):
    file = ROOT / "tests" / "gpu" / f"test_{name}.py"
    on_mock.python("-m", "pytest", "-q", "-p", "no:cacheprovider", file, "--rehearse")


def test_a_graph_of_cuda_tensors_is_compiled_and_its_cpu_ops_are_not():
    import torch
    from cinter._torch.partition import survey
    from torch._subclasses import FakeTensorMode
    from torch.fx.experimental.proxy_tensor import make_fx

    with FakeTensorMode():
        tensors = torch.empty(3, device="cuda:1"), torch.empty(3)
        graph = make_fx(lambda x, y: (x.exp(), y.sin()))(*tensors).graph
    compiled, refused = survey(graph)
    assert [node.name for node in compiled] == ["exp"]
    assert {node.name: why for node, why in refused.items()} == {"sin": "on cpu"}


def test_the_librarys_product_is_profiled_on_the_mock(tmp_path):
    model = tmp_path / "product.cir"
    model.write_text("input %x: f32[32, 512]\ninput %w: f32[512, 512]\n%y = dot(%x, %w)\noutput %y")
    flags = ["--target", "cuda", "--profile", "--json"]
    result = python("-m", "cinter", "bench", model, *flags, LD_LIBRARY_PATH=str(MOCK))
    assert result.returncode == 0, result.stderr
    rows = json.loads(result.stdout)["profile"]["kernels"]
    flops = {row["kernel"]: row["flops"] for row in rows}
    assert flops == {"library_product": 2 * 32 * 512 * 512, "copy": 0}


RUN = """
import cinter, numpy
ports = "input %x: f32[32, 512]  input %w: f32[512, 512]"
program = cinter.parse(ports + "  %y = dot(%x, %w)  output %y")
feeds = {"x": numpy.ones((32, 512), "f"), "w": numpy.ones((512, 512), "f")}
try:
    model = cinter.compile(program, target="cuda")
    print(model.run(feeds)["y"].max(), "library" in model.explain("plan"))
except cinter.Error as error:
    print(error)
"""


def install(folder, *names, library=MOCK / "libmock_cuda.so"):
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        (folder / name).symlink_to(library)


@pytest.mark.parametrize(
    "machine",
    [{"MOCK_CUDA_DRIVER": "12040"}, {"MOCK_CUDA_CAPABILITY": "52"}],
    ids=["old_driver", "old_gpu"],
)
def test_libraries_suit_the_machine_and_come_from_wheels(machine, tmp_path):
    install(tmp_path, "libcuda.so.1", "libcudnn.so.9")
    install(tmp_path / "nvidia" / "cuda_nvrtc" / "lib", "libnvrtc.so.12")
    install(tmp_path / "nvidia" / "cublas" / "lib", "libcublasLt.so.12")
    # Any use of these would fail.
    install(tmp_path, "libnvrtc.so.13", "libcublasLt.so.13", library=_ctypes.__file__)
    assert (
        on_mock.python("-c", RUN, libraries=tmp_path, path=[tmp_path], **machine) == "512.0 True\n"
    )


def test_the_libraries_are_optional(tmp_path):
    install(tmp_path, "libcuda.so.1", "libnvrtc.so.13")
    install(tmp_path, "libcublasLt.so.13", "libcudnn.so.9", library=_ctypes.__file__)
    assert on_mock.python("-c", RUN, libraries=tmp_path) == "512.0 False\n"


def test_an_error_of_nvrtc_has_its_log():
    script = RUN.replace("dot(%x, %w)", "neg(%x)")
    said = on_mock.python("-c", script, MOCK_CUDA_CAPABILITY="990")
    assert "sm_990" in said
    assert "invalid value for --gpu-architecture" in said
