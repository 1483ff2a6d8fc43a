"""What the target "c" does with the system: its compiler, and its temporary files."""

import cinter
import numpy as np
import pytest

PROGRAM = "input %x: f32[n]\n%y = mul(%x, %x)\noutput %y"


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    """The temporary folder, whose name a shell would take apart. It must be left empty."""
    folder = tmp_path / "it's a $folder; really"
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    yield folder
    assert list(folder.iterdir()) == []


def build():
    return cinter.compile(cinter.parse(PROGRAM), target="c")


def test_a_model_runs_after_its_files_are_gone(temporary):
    model = build()
    assert list(temporary.iterdir()) == []
    assert model.run({"x": np.float32([2, 3])})["y"].tolist() == [4, 9]


@pytest.mark.usefixtures("temporary")
@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (None, "can't run the C compiler 'cc': No such file"),
        ("echo out of ink >&2; exit 3", "'cc' failed with status 3:\nout of ink"),
        ("kill -9 $$", "'cc' was ended by signal 9"),
        ("exit 0", "can't load what the C compiler built"),
    ],
)
def test_a_missing_or_failing_compiler_is_an_error(script, cause, tmp_path, monkeypatch):
    if script:
        (tmp_path / "cc").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "cc").chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(cinter.Error, match=cause):
        build()


def test_a_missing_temporary_folder_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path / "absent"))
    with pytest.raises(cinter.Error, match="Check TMPDIR"):
        build()
