import json
import re
import signal
import subprocess
import sys
import warnings
from pathlib import Path

import pytest

import opsmith
from harness import ROOT, run_cli, write_spec
from opsmith.errors import HandEditWarning

TAKE = {"name": "take", "op": "gather", "rank": 2, "dtype": "b4"}
PUT = {"name": "put", "op": "scatter", "rank": 2, "dtype": "b4"}


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_stock_library_is_fresh():
    # Another hash seed than the run that wrote it, so that any dependence on set order shows.
    done = run_cli("generate", ROOT / "specs/stock.toml", "--out", ROOT / "generated", "--check")
    assert done.returncode == 0, done.stdout


def test_stale_files_go_and_other_files_stay(tmp_path):
    opsmith.generate({"kernel": [TAKE, PUT]}, tmp_path)
    mine = [tmp_path / "notes.txt", tmp_path / "cuda/my_put.cu"]
    for path in mine:
        path.write_bytes((tmp_path / "cuda/put.cu").read_bytes())
    stamp = (tmp_path / "cuda/take.cu").stat().st_mtime_ns
    opsmith.generate({"kernel": [TAKE]}, tmp_path)
    assert not list(tmp_path.glob("*/put.*"))
    assert all(path.exists() for path in mine)
    assert (tmp_path / "cuda/take.cu").stat().st_mtime_ns == stamp


def test_check_finds_edits_and_orphans_and_writes_nothing(tmp_path):
    opsmith.generate({"kernel": [TAKE, PUT]}, tmp_path)
    orphan = (tmp_path / "cuda/put.cu").read_bytes()
    opsmith.generate(TAKE, tmp_path)
    assert not opsmith.generate(TAKE, tmp_path, check=True)
    (tmp_path / "cuda/put.cu").write_bytes(orphan)
    (tmp_path / "cuda/take.cu").write_text("edited")
    before = snapshot(tmp_path)
    changes = opsmith.generate(TAKE, tmp_path, check=True)
    assert (changes.written, changes.removed) == (("cuda/take.cu",), ("cuda/put.cu",))
    assert snapshot(tmp_path) == before


def test_a_file_of_the_users_is_not_overwritten(tmp_path):
    (tmp_path / "__init__.py").write_text("mine")
    with pytest.raises(ValueError, match="did not write it"):
        opsmith.generate(TAKE, tmp_path)
    assert snapshot(tmp_path) == {tmp_path / "__init__.py": b"mine"}


def test_a_manifest_cannot_remove_files_outside_the_tree(tmp_path):
    out, outside = tmp_path / "out", tmp_path / "precious"
    outside.write_text("x")
    opsmith.generate(TAKE, out)
    manifest = json.loads((out / "manifest.json").read_text())
    manifest["files"] += ["../precious", str(outside)]
    (out / "manifest.json").write_text(json.dumps(manifest))
    opsmith.generate(TAKE, out)
    assert outside.exists()


def test_a_failed_write_leaves_the_old_tree(tmp_path, monkeypatch):
    opsmith.generate(TAKE, tmp_path)
    before, replace, moves = snapshot(tmp_path), Path.replace, []

    def fail_once(source, target):
        moves.append(source)
        if len(moves) == 6:
            raise OSError("disk full")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", fail_once)
    with pytest.raises(ValueError, match="disk full"):
        opsmith.generate({"kernel": [TAKE | {"rank": 3}, PUT]}, tmp_path)
    assert snapshot(tmp_path) == before


def test_a_bad_spec_exits_2_and_leaves_the_tree(tmp_path):
    out = tmp_path / "out"
    opsmith.generate(TAKE, out)
    before = snapshot(out)
    done = run_cli("generate", write_spec(tmp_path, PUT, TAKE | {"axis": 5}), "--out", out)
    assert done.returncode == 2
    assert "spec.json: kernel 'take': key 'axis'" in done.stderr
    assert "Traceback" not in done.stderr
    assert snapshot(out) == before


def test_the_tree_runs_without_opsmith_or_mako(tmp_path):
    opsmith.generate(TAKE, tmp_path / "kernels")
    program = """
import sys
sys.modules.update(opsmith=None, mako=None, pydantic=None)
import numpy as np, pyopencl as cl
from kernels.opencl import take
context = cl.create_some_context(interactive=False)
kernel = take.load(cl.CommandQueue(context))
print(kernel(np.eye(2, dtype=np.int32), np.array([1])).tolist())
"""
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout == "[[0, 1]]\n", done.stderr


def test_generated_python_is_clean():
    command = [
        sys.executable,
        "-m",
        "ruff",
        "check",
        "--isolated",
        "--select",
        "F,E9",
        "--no-cache",
    ]
    done = subprocess.run([*command, ROOT / "generated"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def relative(folder):
    return {path.relative_to(folder): content for path, content in snapshot(folder).items()}


def test_a_hand_edit_is_named_and_saved_before_it_is_overwritten(tmp_path):
    opsmith.generate(TAKE, tmp_path)
    with warnings.catch_warnings(action="error"):
        opsmith.generate(TAKE | {"rank": 3}, tmp_path)
    (tmp_path / "cuda/take.cu").write_text("my edit")
    with pytest.warns(HandEditWarning, match="take.cu was edited") as warned:
        opsmith.generate(TAKE, tmp_path)
    assert Path(str(warned[0].message).split()[-1]).read_text() == "my edit"


# Generates with a pause in, or a signal from, the middle of its moves.
INTERRUPTED = """
import os, pathlib, sys, time, opsmith
replace, moves = pathlib.Path.replace, []

def interrupted(source, target):
    moves.append(source)
    if len(moves) == 6:
        print(flush=True)
        os.kill(os.getpid(), int(sys.argv[3])) if int(sys.argv[3]) else time.sleep(1)
    return replace(source, target)

pathlib.Path.replace = interrupted
opsmith.generate(sys.argv[1], sys.argv[2])
"""


@pytest.fixture
def two_trees(tmp_path):
    """A tree, the spec of another, and the files of each."""
    spec = write_spec(tmp_path, TAKE | {"rank": 3}, PUT, prefix="other")
    opsmith.generate(TAKE, tmp_path / "out")
    opsmith.generate(spec, tmp_path / "new")
    return tmp_path / "out", spec, relative(tmp_path / "out"), relative(tmp_path / "new")


def interrupted(spec, out, number):
    command = [sys.executable, "-c", INTERRUPTED, spec, out, str(int(number))]
    return subprocess.Popen(command, stdout=subprocess.PIPE)


def test_two_runs_take_turns(two_trees):
    out, spec, old, _ = two_trees
    with interrupted(spec, out, 0) as slow:
        slow.stdout.readline()
        opsmith.generate(TAKE, out)
    assert slow.returncode == 0
    assert relative(out) == old


def test_a_terminated_run_finishes_its_moves(two_trees):
    out, spec, _, new = two_trees
    with interrupted(spec, out, signal.SIGTERM) as process:
        assert process.wait() == -signal.SIGTERM
    assert relative(out) == new


def test_a_killed_run_is_refused_and_then_undone(two_trees):
    out, spec, old, _ = two_trees
    with interrupted(spec, out, signal.SIGKILL) as process:
        process.wait()
    with pytest.raises(ValueError, match="half written"):
        opsmith.build(out)
    assert not opsmith.generate(TAKE, out)
    assert relative(out) == old


def test_every_file_carries_the_licence_and_no_function_is_emitted_twice():
    tree = ROOT / "generated"
    manifest = json.loads((tree / "manifest.json").read_text())
    assert manifest["version"] == opsmith.__version__
    assert (tree / "LICENSE").read_text() == (ROOT / "LICENSE").read_text()
    for name in {*manifest["files"]} - {"LICENSE"}:
        assert "SPDX-License-Identifier: MIT" in (tree / name).read_text()[:2000], name
    for path in tree.glob("cuda/*.cu"):
        bodies = re.findall(r"\nvoid \w+(_i\d\d\(.*?\n})", path.read_text(), re.DOTALL)
        assert len({*bodies}) == len(bodies), path
