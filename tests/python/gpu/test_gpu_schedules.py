"""Each GPU schedule runs on OpenCL and on the mock of CUDA, and NVRTC takes its source."""

import cinter
import on_mock
import pytest
from gpu_schedules import CASES, MATMULS, build, check
from nvrtc import spills


@pytest.mark.parametrize("sizes", ["fixed", "symbolic"])
@pytest.mark.parametrize("name", [name for name, case in CASES.items() if not case.library])
def test_on_opencl(name, sizes):
    check(name, sizes, target="opencl")


@pytest.mark.parametrize(
    "tests", ["test_schedule and fixed", "test_schedule and symbolic", "test_experimental"]
)
def test_on_the_mock(tests):
    file = on_mock.ROOT / "tests" / "gpu" / "test_schedules.py"
    tests = tests.replace("test_schedule", "not test_experimental")
    on_mock.python("-m", "pytest", "-q", "-p", "no:cacheprovider", file, "-k", tests)


LIBRARY = """
import cinter, gpu_schedules, on_mock
for name, case in gpu_schedules.CASES.items():
    source, feeds = gpu_schedules.build(name, "fixed")
    model = cinter.load(source, target="cuda")
    model.run(feeds)
    called = [step.name for step in model.plan().instructions if "library" in step.name]
    assert called == ([case.library] if case.library else []), (name, called)
assert on_mock.calls("tf32") == on_mock.calls("relu") == 0
"""


def test_only_large_contractions_go_to_the_libraries_and_nothing_is_rounded():
    on_mock.python("-c", LIBRARY, MOCK_CUDA_DRY="1")


def program_of(name, tmp_path):
    (tmp_path / f"{name}.onnx").write_bytes(build(name, "symbolic")[0])
    return cinter.read(tmp_path / f"{name}.onnx")


def test_the_library_takes_the_bias_and_the_rounding(tmp_path, monkeypatch):
    program = program_of("large_layer_f16", tmp_path)
    assert "add(" not in cinter.explain(program, "groups", target="cuda")
    monkeypatch.setenv("CINTER_CUDA_EXPERIMENTAL", "1")
    each_run = cinter.explain(program, "groups", target="cuda").split("# Once")[0]
    assert "library_product_relu" in each_run
    assert "fusion" not in each_run


@pytest.mark.parametrize(
    "name", ["matmul_f16", "layer_f16", "layer_bf16", "layer_i8", "large_convolution_f16"]
)
def test_tensor_cores_are_used_only_when_asked_for(name, tmp_path, monkeypatch):
    program = program_of(name, tmp_path)
    assert "mma.sync" not in cinter.explain(program, "cuda", target="cuda")
    monkeypatch.setenv("CINTER_CUDA_EXPERIMENTAL", "1")
    source = cinter.explain(program, "cuda", target="cuda")
    assert "mma.sync" in source
    assert "cp.async" in source


def test_f32_takes_tensor_cores_only_as_tf32(tmp_path, monkeypatch):
    monkeypatch.setenv("CINTER_CUDA_EXPERIMENTAL", "1")
    program = program_of("matmul", tmp_path)
    assert "mma.sync" not in cinter.explain(program, "cuda", target="cuda")
    assert "f32.tf32.tf32.f32" in cinter.explain(program, "cuda", target="cuda", tf32=True)


@pytest.mark.parametrize("names", [CASES, MATMULS], ids=["default", "experimental"])
def test_none_spills(names, tmp_path, monkeypatch):
    if names is MATMULS:
        monkeypatch.setenv("CINTER_CUDA_EXPERIMENTAL", "1")
    programs = {name: program_of(name, tmp_path) for name in names}
    assert spills(programs, ["sm_80"], skip=["call-library"], tf32=names is MATMULS) == {}
