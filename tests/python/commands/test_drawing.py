"""The stage "dot", as Graphviz reads it."""

import json
import subprocess

import cinter
import numpy as np
from report_cases import CONTROL, oddly_named


def layout(text):
    """The lines that each vertex shows, and the tooltip of each edge."""
    done = subprocess.run(["dot", "-Tjson"], input=text.encode(), capture_output=True, check=True)
    assert done.stderr == b""
    graph = json.loads(done.stdout)
    vertices = graph["objects"]
    lines = {v["name"]: [op["text"] for op in v["_ldraw_"] if op["op"] == "T"] for v in vertices}
    edges = {
        (vertices[e["tail"]]["name"], vertices[e["head"]]["name"]): e.get("tooltip")
        for e in graph["edges"]
    }
    return lines, edges


def test_groups_are_drawn_with_the_ids_of_a_check():
    model = cinter.compile(cinter.parse(CONTROL))
    lines, edges = layout(model.explain("dot"))
    groups = model.check({"x": np.zeros(8, np.float32)}).groups
    assert lines == {
        "input0": ["x", "f32[8]"],
        "output0": ["z", "f32[8]"],
        **{f"group{g.id}": [f"{g.id}: {g.kernel}", *g.nodes] for g in groups},
    }
    vertex = {g.nodes[-1]: f"group{g.id}" for g in groups}
    assert ("input0", vertex["shift"]) in edges
    assert (vertex["square"], "output0") in edges
    for producer, reader, reason in [
        ("weights", "shift", "weights are prepared once, before any run"),
        ("shift", "order", "'sort' runs alone"),
        ("order", "else", "'if' runs alone"),
        ("then", "square", "'while' runs alone"),
    ]:
        assert edges[vertex[producer], vertex[reader]] == reason


def test_a_model_that_checks_itself_draws_the_same():
    program = cinter.parse(CONTROL)
    plain = cinter.compile(program).explain("dot")
    assert cinter.compile(program, check="true").explain("dot") == plain


def reasons(text, **options):
    lines, edges = layout(cinter.compile(cinter.parse(text), **options).explain("dot"))
    return {(lines[a][-1], lines[b][-1]): reason for (a, b), reason in edges.items() if reason}


def test_each_reason_is_the_fusers():
    around_a_scan = """
    input %x: f32[64]
    %a = exp(%x)
    %b = scan(%a, add, 0)
    %c = mul(%a, %b)
    output %c
    """
    assert reasons(around_a_scan) == {
        ("a", "b"): "'scan' runs alone",
        ("b", "c"): "'scan' runs alone",
        ("a", "c"): "it would make a cycle: a path through a third group joins them",
    }
    two_matmuls = """
    input %x: f32[256, 1024]
    %w = constant(f32[1024, 1024] {0.5})
    %a = dot(%x, %w)
    %v = constant(f32[1024, 1024] {0.25})
    %b = dot(%a, %v)
    output %b
    """
    assert reasons(two_matmuls)["a", "b"] == "each tile would read all of a matmul's weights"
    chain = "input %x: f32[64]\n%a = exp(%x)\n%b = neg(%a)\noutput %b"
    assert reasons(chain) == {}
    assert reasons(chain, fuse=False) == {("a", "b"): "fusion is off"}
    assert reasons(chain, groups=[["a"]]) == {
        ("a", "b"): "a group that was given takes no more ops"
    }


def test_names_stay_text():
    lines, _ = layout(cinter.compile(cinter.parse(oddly_named())).explain("dot"))
    shown = [
        'a "quote" and a \\',
        "\\N\\l\\G &amp; &#60;",
        "two\\nlines\\x1b[31m",
        "</script><!--<script><b id=bold>",
        "{{data}} @page_css@ {0} %s",
        "not \\xff\\xc3 UTF-8 \\xf0",
        "层 é",
    ]
    for i, name in enumerate(shown):
        assert lines[f"group{i}"][1:] == [name]
        assert (lines[f"input{i}"][0], lines[f"output{i}"][0]) == (f"in {name}", f"out {name}")
