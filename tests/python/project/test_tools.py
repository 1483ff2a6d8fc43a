"""The demo, and the check of layers."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tools import check_layers, demo

ROOT = Path(__file__).resolve().parents[3]


def test_the_demo_passes():
    line = [ROOT / "tools/demo.py", ROOT / "build/dev/cinter", ROOT / "examples/encoder_block.cir"]
    text = subprocess.check_output([sys.executable, *line], text=True)
    assert "1 x k0_" in text
    assert "y: matches" in text
    assert "median" in text


@pytest.mark.parametrize("wrong", [[1.0, 2.01], [1.0, np.nan], [1.0]])
def test_the_demo_sees_a_wrong_answer(wrong):
    assert not demo.compare("y", np.array(wrong), np.array([1.0, 2.0]))


@pytest.mark.parametrize(
    ("path", "header", "fault"),
    [
        ("src/ops/a.cc", '"graph/op.h"', None),
        ("src/graph/a.cc", '"ops/nn.h"', "ops is not below graph"),
        ("src/graph/a.cc", "<loop/expr.h>", "loop is not below graph"),
        ("src/graph/a.cc", '"graph/../ops/nn.h"', "by its path from src/"),
        ("src/passes/a.cc", '"lower/kernel.h"', "lower is not below passes"),
        ("src/codegen/llvm/a.cc", "<llvm/IR/Module.h>", None),
        ("src/driver/a.cc", "<llvm/IR/Module.h>", "only codegen/llvm/"),
        ("src/driver/a.cc", "<onnx/onnx_pb.h>", "only import/"),
        ("src/extras/a.cc", "<vector>", "not in the table"),
        ("include/cinter/a.h", '"cinter/error.h"', None),
        ("include/cinter/a.h", '"base/dim.h"', "a public header"),
        ("include/cinter/a.h", "<fmt/core.h>", "a public header"),
    ],
)
def test_layers(path, header, fault, tmp_path):
    (tmp_path / path).parent.mkdir(parents=True)
    (tmp_path / path).write_text(f"#include {header}\n")
    assert [fault in found for found in check_layers.faults(tmp_path)] == [True] * bool(fault)
