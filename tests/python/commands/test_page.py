"""`explain --html`, as headless Chromium shows it."""

import dataclasses
import html.parser
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest
from command import error_of, json_of, output_of, program, start
from onnx_text import model_bytes
from report_cases import BLOCK, CONTROL, ODD_NAMES, oddly_named
from single_nodes import normal


@dataclasses.dataclass
class Element:
    tag: str
    attributes: dict
    children: list = dataclasses.field(default_factory=list)

    @property
    def text(self):
        return "".join(child if isinstance(child, str) else child.text for child in self.children)

    def walk(self):
        yield self
        for child in self.children:
            if isinstance(child, Element):
                yield from child.walk()

    def all(self, name):
        """By tag or by class."""
        return [e for e in self.walk() if name in [e.tag, *e.attributes.get("class", "").split()]]

    def __getitem__(self, name):
        (found,) = (e for e in self.walk() if e.attributes.get("id") == name)
        return found


class Parser(html.parser.HTMLParser):
    def __init__(self):
        super().__init__()
        self.open = [Element("", {})]

    def handle_starttag(self, tag, attrs):
        element = Element(tag, dict(attrs))
        self.open[-1].children.append(element)
        if tag not in ("meta", "input"):
            self.open.append(element)

    def handle_endtag(self, tag):
        self.open.pop()

    def handle_data(self, data):
        self.open[-1].children.append(data)


def browse(fragment=""):
    """The page's elements once its script has run, which must log no error."""
    with tempfile.TemporaryDirectory() as home:
        # Chromium's sandbox does not start as root, as in a container.
        flags = ["--headless", "--no-sandbox", "--enable-logging=stderr", "--dump-dom"]
        offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
        address = f"{Path('page.html').resolve().as_uri()}#{fragment}"
        command = ["chromium", *flags, *offline, f"--user-data-dir={home}", address]
        done = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120)
    assert [line for line in done.stderr.splitlines() if ":CONSOLE" in line] == []
    parser = Parser()
    parser.feed(done.stdout)
    return parser.open[0]


def write_page(*arguments):
    return json_of("explain", *arguments, "--html", "page.html")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_page_has_every_part_and_needs_nothing_else():
    groups = write_page(BLOCK, "--dim", "n=512", "--check", "true")["groups"]
    source = Path("page.html").read_text()
    assert re.findall(r"\w+://[^\"]*", source) == ["http://www.w3.org/2000/svg"]
    assert str(BLOCK.parent) not in source

    page = browse("group=1")
    assert len(page["graph"].all("box")) == len(page["roofline"].all("point")) == len(groups)
    assert "passed" in page["summary"].text
    assert page["arena"].all("tenant")
    (selected,) = (e for e in page["graph"].all("selected") if e.tag == "a")
    assert selected.attributes["href"] == "#group=1"
    assert page["details"].all("h2")[0].text == f"Group 1 · {groups[1]['kernel']}"
    assert [node.text for node in page["nodes"].all("li")] == groups[1]["nodes"]
    assert " = dot(" in page["listing"].text
    loops = output_of("explain", BLOCK, "--dim", "n=512", "--stage", "loops")
    assert loops.endswith("\n" + browse(f"group={len(groups) - 1}&view=loops")["listing"].text)
    assert f"{groups[1]['kernel']}:" in browse("group=1&view=code")["listing"].text


def test_the_page_has_estimates_and_a_roof_for_each_instruction():
    text = "input %x: f32[9, 64]\n%w = constant(f32[64, 64] {2})\n%y = dot(%x, %w)\noutput %y"
    Path("layer.cir").write_text(text)
    write_page("layer.cir", "--precision", "i16")
    page = browse("group=0")
    loops = output_of("explain", "layer.cir", "--precision", "i16", "--stage", "loops")
    (name,) = set(re.findall(r"mma (vp\w+)", loops))
    assert len(page["roofline"].all("instruction")) == 1
    assert name in page["roofline"].text
    assert "estimated" in page["details"].text


def test_a_kernel_says_why_it_stands_apart_from_each_neighbour():
    groups = write_page(program(CONTROL), "--check", "true")["groups"]
    shift, order, weights = groups[0], groups[1], groups[-1]
    page = browse(f"group={shift['id']}")
    assert [item.text for item in page["neighbours"].all("li")] == [
        f"It is read by {order['id']} · sort'sort' runs alone",
        f"It reads {weights['id']} · {weights['kernel']}weights are prepared once, before any run",
    ]
    (untaken,) = (group for group in groups if group["nodes"] == ["then"])
    assert "did not reach it" in browse(f"group={untaken['id']}")["details"].text


def test_the_arena_shows_each_life():
    scans = "".join(f"%v{i + 1} = scan(%v{i}, add, 0)\n" for i in range(4))
    write_page(program(f"input %v0: f32[256]\n{scans}output %v4"))
    page = browse()
    blocks = [tenant.all("rect")[0].attributes for tenant in page["arena"].all("tenant")]
    assert blocks[0]["y"] == blocks[2]["y"] != blocks[1]["y"]
    assert float(blocks[0]["x"]) + float(blocks[0]["width"]) <= float(blocks[2]["x"])
    assert "Most live at once: 2 KiB" in page["arena"].text


def test_a_failed_check_is_shown_and_selected():
    np.save("x.npy", np.float32([1, -9]))
    text = 'input %x: f32[2]\n%s = scan(%x, add, 0)\n%y = sqrt(%s) from "root"\noutput %y'
    flags = ["--html", "page.html", "--input", "x=x.npy", "--check", "nan=true"]
    assert start("explain", program(text), *flags).returncode == 1
    page = browse()
    assert [box.attributes["href"] for box in page["graph"].all("failed")] == ["#group=1"]
    assert "root" in page["details"].all("failure")[0].text
    assert "1 failed" in page["summary"].text


def test_the_page_shows_the_precision_its_errors_an_overflow_and_what_went_unchecked():
    graph = """(float[n, 64] x) => (float[n, 64] y, float[n, 64] z) {
        [layer] y = MatMul (x, w)
        big = Mul (x, huge)  [grow] e = Exp (big)  r = Reciprocal (e)  [rank] z, i = TopK (r, k)
    }"""
    constants = {"w": normal(64, 64), "huge": np.float32(1000), "k": np.int64([64])}
    Path("m.onnx").write_bytes(model_bytes(graph, constants))
    result = write_page("m.onnx", "--check", "true", "--precision", "i8")
    page = browse()
    assert "i8precision" in page["summary"].text
    assert page["summary"].all("good") == []
    titles = [loss.all("title")[0].text.split(": ") for loss in page["accuracy"].all("loss")]
    assert [name for name, _ in titles] == ["y", "z", "layer"]
    assert float(titles[0][1]) == pytest.approx(result["outputs"][0]["rms"], 0.1)
    assert "node 'grow'" in page["accuracy"].text
    unchecked = [x["id"] for x in result["groups"] if x["verdict"] == "unchecked"]
    assert unchecked
    assert [x.attributes["href"] for x in page["unchecked"].all("a")] == [
        f"#group={i}" for i in unchecked
    ]


def test_names_stay_text():
    name = "<img src=x> & 'co'.cir"
    Path(name).write_text(oddly_named())
    write_page(name, "--check", "true")
    page = browse("group=3")
    names = [name.decode(errors="replace") for name in ODD_NAMES]
    tips = [box.all("title")[0].text.split("\n", 1)[1] for box in page["graph"].all("box")]
    assert tips == names
    assert page["nodes"].text == names[3]
    assert page.all("h1")[0].text == name
    assert (page.all("img"), len(page.all("script"))) == ([], 2)
    assert all(element.attributes.get("id") != "bold" for element in page.walk())


def test_two_thousand_kernels():
    ops = "".join(f"%v{i} = add(%v{i - 1}, %v{max(i - 7, 0)})\n" for i in range(1, 2001))
    write_page(program(f"input %v0: f32[64]\n{ops}output %v2000"), "--no-fusion")
    page = browse("group=1500")
    boxes = page["graph"].all("box")
    assert len({box.attributes["transform"] for box in boxes}) == 2000
    assert page["nodes"].text == "v1501"
    assert {note.text for note in page["neighbours"].all("note")} == {"fusion is off"}
    links = {link.attributes["href"] for link in page["neighbours"].all("a")}
    assert links >= {f"#group={1500 + step}" for step in (-7, -1, 1, 7)}


def test_a_device_is_profiled_by_its_events():
    write_page(program("input %x: f32[n, 8]\n%y = exp(%x)\noutput %y"), "--target", "opencl")
    page = browse("view=code")
    assert "by the device's events" in page["summary"].text
    assert "n = 1" in page["summary"].text
    assert "__kernel" in page["listing"].text


def test_without_a_gpu_the_page_says_why_it_has_no_profile(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    reason = write_page(BLOCK, "--target", "cuda")["no_profile"]
    page = browse("view=code")
    assert f"There is no profile: {reason}" in page["roofline"].text
    assert "n = 64 (assumed)" in page["summary"].text
    assert "__global__" in page["listing"].text
    assert reason in error_of(
        "explain", BLOCK, "--target", "cuda", "--html", "x", "--check", "true"
    )


def test_without_inputs_that_run_the_page_says_why_it_has_no_profile():
    text = """
    input %x: f32[4]
    input %i: i64[]
    %far = constant(i64[] {100})
    %at = add(%i, %far)
    %y = gather(%x, %at)
    output %y
    """
    assert "--input" in write_page(program(text))["no_profile"]
    assert "There is no profile" in browse()["roofline"].text


def test_a_model_with_no_kernel():
    write_page(program('input %x: f32[2]\noutput %x as "y"'))
    assert browse("group=7")["details"].text == "This model needs no kernel."


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--html p.html --stage dot", "excludes"),
        ("--check true", "--check requires --html"),
        ("--html p.html --target reference", "no kernels to show"),
        ("--html p.html --input q=missing.npy", "missing.npy"),
        ("--html p.html --check rtl=1", "rtol"),
        ("--html no/such/p.html", "no/such/p.html"),
    ],
)
def test_refusals(flags, cause):
    assert cause in error_of("explain", BLOCK, *flags.split())
