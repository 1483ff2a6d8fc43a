"""Large weights stay in the model's file, and are resident only as they are packed."""

import re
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
    program = model.program
    path = path.rename(tmp_path / "moved.onnx")
    path.write_bytes(model_bytes(graph, {"table": -TABLE})[:length])
    np.testing.assert_array_equal(model.run(IDS)["y"], ROWS)
    for use, argument in [
        (model.check, IDS),
        (model.explain, "graph"),
        (model.explain, "groups"),
        (interpreted.run, IDS),
        (cinter.compile, program),
        (lambda name: cinter.Scope(program)[name], "table"),
        (lambda nodes: [node.attributes for node in nodes], program.nodes),
    ]:
        with pytest.raises(cinter.Error, match="has been written to"):
            use(argument)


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
