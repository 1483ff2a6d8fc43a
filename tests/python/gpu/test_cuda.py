"""CUDA without a GPU: what is assumed of NVIDIA's headers, and DLPack on a mock of its driver."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import cinter
import pytest

ROOT = Path(__file__).resolve().parents[3]
BLOCK = ROOT / "examples" / "encoder_block.cir"
MOCK = Path(cinter.__file__).parents[2] / "tests" / "devices" / "mock_cuda"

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
    libraries = ["-lcuda", "-lnvrtc", "-lcublasLt"]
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


def test_the_librarys_product_is_profiled_on_the_mock(tmp_path):
    model = tmp_path / "product.cir"
    model.write_text("input %x: f32[32, 512]\ninput %w: f32[512, 512]\n%y = dot(%x, %w)\noutput %y")
    flags = ["--target", "cuda", "--profile", "--json"]
    result = python("-m", "cinter", "bench", model, *flags, LD_LIBRARY_PATH=str(MOCK))
    assert result.returncode == 0, result.stderr
    rows = json.loads(result.stdout)["profile"]["kernels"]
    flops = {row["kernel"]: row["flops"] for row in rows}
    assert flops == {"library_product": 2 * 32 * 512 * 512, "copy": 0}
