"""Large weights stay in the model's file, and are resident only as they are packed."""

import copy
import pickle
import re
import signal
import subprocess
import sys
from pathlib import Path

import cinter
import numpy as np
import onnx
import pytest
from onnx_text import model_bytes
from single_nodes import normal

TABLE = normal(3001, 96)
IDS = {"ids": np.int64([5, 3000, 0])}
ROWS = TABLE[IDS["ids"]]


def tied(table=TABLE, name="table"):
    graph = f"""(int64[n] ids) => (float[n,3001] y) {{
        rows = Gather({name}, ids)  turned = Transpose({name})  y = MatMul(rows, turned)
    }}"""
    return model_bytes(graph, {name: table})


def assert_is_right(model):
    np.testing.assert_allclose(model.run(IDS)["y"], ROWS @ TABLE.T, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("target", ["cpu", "c", "opencl", "reference"])
@pytest.mark.parametrize("name", ["t", "ta", "tab", "tabl"])
def test_weights_lie_at_any_address(name, target, tmp_path):
    (tmp_path / "m.onnx").write_bytes(tied(name=name))
    assert_is_right(cinter.load(tmp_path / "m.onnx", target=target))


def test_a_tied_table_is_held_once_and_its_file_not_at_all(tmp_path):
    path = tmp_path / "m.onnx"
    path.write_bytes(tied())
    model = cinter.load(path)
    assert_is_right(model)
    main = model.explain("plan").split("main:")[1]
    assert (main.count(" in prepared "), main.count("3001, 96")) == (1, 0)
    maps = Path("/proc/self/smaps").read_text()
    assert re.findall(rf"{path}\n(?:.*\n)*?Rss: *(\d+)", maps) == ["0"]


@pytest.mark.parametrize("length", [0, None], ids=["emptied", "rewritten"])
def test_runs_survive_an_overwritten_file_and_all_else_says_so(length, tmp_path):
    path = tmp_path / "m.onnx"
    graph = "(int64[n] ids) => (float[n,96] y) { y = Gather(table, ids) }"
    path.write_bytes(model_bytes(graph, {"table": TABLE}))
    model = cinter.load(path)
    interpreted = cinter.load(path, target="reference")
    path = path.rename(tmp_path / "moved.onnx")
    path.write_bytes(model_bytes(graph, {"table": -TABLE})[:length])
    np.testing.assert_array_equal(model.run(IDS)["y"], ROWS)
    for use, argument in [
        (model.check, IDS),
        (model.explain, "graph"),
        (model.explain, "groups"),
        (interpreted.run, IDS),
        (lambda model: model.program, model),
    ]:
        with pytest.raises(cinter.Error, match="has been written to"):
            use(argument)


@pytest.mark.parametrize("length", [0, None], ids=["emptied", "rewritten"])
def test_programs_and_pickles_stay_as_they_were(length, tmp_path):
    path, buffers = tmp_path / "m.onnx", []
    path.write_bytes(tied())
    model = cinter.load(path)
    programs, twin = [model.program, cinter.read(path)], copy.copy(model)
    pickled = pickle.dumps(model, protocol=5, buffer_callback=buffers.append)
    path.write_bytes(tied(-TABLE)[:length])
    for program in [*programs, twin.program]:
        (table,) = (x.attributes["value"] for x in program.nodes if x.types[0].shape == (3001, 96))
        np.testing.assert_array_equal(table, TABLE)
    assert_is_right(cinter.compile(programs[0]))
    assert_is_right(pickle.loads(pickled, buffers=buffers))


@pytest.mark.parametrize("length", [0, None], ids=["emptied", "rewritten"])
@pytest.mark.parametrize("make", [cinter.load, cinter.export])
def test_a_file_that_is_written_while_it_compiles_is_refused(make, length, here):
    path = Path("m.onnx")
    path.write_bytes(tied())

    def rewrite(*_):
        path.write_bytes(tied(-TABLE)[:length])

    with pytest.raises(cinter.Error, match="has been written to"):
        make(path, *["m.so"] * (make is cinter.export), dump=rewrite)


def test_other_bus_errors_still_end_the_process(here):
    Path("m.onnx").write_bytes(tied())
    code = """if True:
        import mmap, cinter
        model = cinter.load("m.onnx", target="reference")
        with open("m.onnx", "r+b") as file:
            theirs = mmap.mmap(file.fileno(), 0)
            file.truncate()
        theirs[0]
    """
    assert subprocess.run([sys.executable, "-c", code], timeout=60).returncode == -signal.SIGBUS


def test_a_vast_table_stays_in_its_file_and_each_run_checks_that(here):
    graph = "(int64[n] ids) => (float[n,64] y) { y = Gather(table, ids) }"
    source = onnx.load_from_string(model_bytes(graph, {"table": normal(1, 64)}))
    (table,) = source.graph.initializer
    table.dims[0] = 2**22
    onnx.external_data_helper.set_external_data(table, "table")
    table.ClearField("raw_data")
    Path("m.onnx").write_bytes(source.SerializeToString())
    with Path("table").open("wb") as file:
        file.truncate(2**30)
    model = cinter.load("m.onnx", cache=False)
    assert not model.run(IDS)["y"].any()
    Path("table").write_bytes(b"")
    with pytest.raises(cinter.Error, match="has been written to"):
        model.run(IDS)


def test_a_file_for_each_tensor_leaves_none_open(tmp_path):
    weights = {f"w{i}": np.full(400, i, np.float32) for i in range(40)}
    graph = f"(float[400] x) => (float[400] y) {{ y = Sum(x, {', '.join(weights)}) }}"
    source = onnx.load_from_string(model_bytes(graph, weights))
    onnx.save(
        source, tmp_path / "m.onnx", save_as_external_data=True, all_tensors_to_one_file=False
    )
    model = cinter.load(tmp_path / "m.onnx")
    np.testing.assert_array_equal(model.run({"x": weights["w1"]})["y"], 1 + sum(range(40)))
    assert not any(link.resolve().parent == tmp_path for link in Path("/proc/self/fd").iterdir())


def test_a_file_that_is_replaced_or_deleted_does_no_harm(tmp_path):
    path = tmp_path / "m.onnx"
    path.write_bytes(tied())
    model = cinter.load(path)
    (tmp_path / "new").write_bytes(tied(-TABLE))
    for change in lambda: (tmp_path / "new").replace(path), path.unlink:
        change()
        assert_is_right(cinter.compile(model.program))
