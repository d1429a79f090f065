"""A cache that cannot be written costs only time."""

import ctypes
import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest

from opsmith.cache import cached
from opsmith.errors import BuildError
from opsmith.support import support

BACKENDS = ["native", pytest.param("opencl", marks=pytest.mark.pocl)]
GATHER = """
import sys, numpy as np, opsmith
spec = {"op": "gather", "shape": [4], "indices_shape": [1], "dtype": "b8", "index_width": 32}
print(opsmith.compile(spec, sys.argv[1])(np.arange(4), np.array([2])))"""


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


@pytest.fixture
def full(tmp_path, monkeypatch):
    """A folder in which a write stops half way."""
    folder, write_bytes = tmp_path / "full", Path.write_bytes

    def write_some(path, content):
        if folder not in path.parents:
            return write_bytes(path, content)
        write_bytes(path, content[: len(content) // 2])
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(Path, "write_bytes", write_some)
    monkeypatch.setenv("OPSMITH_CACHE_DIR", str(folder))
    return folder


def test_a_full_cache_keeps_no_part_of_an_entry(full):
    assert cached("kernels", "key", lambda: b"text") == b"text"
    library = support("compiler").find_compiler().library
    assert library("int six(void) { return 6; }", ["-x", "c"], ctypes.CDLL).six() == 6
    assert not files_in(full)


def test_a_compiler_that_runs_out_of_room_runs_again_elsewhere(tmp_path):
    entry, targets = tmp_path / "library.so", []

    def build(target):
        targets.append(target)
        target.write_text("whole" if len(targets) > 1 else "wh")
        if tmp_path in target.parents:
            raise BuildError("final link failed: No space left on device")

    paths = [support("cache").built(entry, build) for _ in range(2)]
    assert [path.read_text() for path in paths] == ["whole"] * 2
    assert len(targets) == 2 and not list(tmp_path.iterdir())


def test_a_read_only_cache_is_still_read(tmp_path, monkeypatch):
    monkeypatch.setenv("OPSMITH_CACHE_DIR", str(tmp_path))
    cached("kernels", "key", lambda: b"first")
    monkeypatch.setattr(os, "access", lambda *_: False)
    assert cached("kernels", "key", lambda: b"second") == b"first"


@pytest.mark.parametrize(
    "backend",
    [*BACKENDS, pytest.param("cuda-emulator", marks=pytest.mark.slow)],
)
def test_a_call_needs_no_cache_and_leaves_no_files(backend, tmp_path):
    (no_folder := tmp_path / "file").touch()
    caches = dict.fromkeys(("XDG_CACHE_HOME", "OPSMITH_CACHE_DIR", "POCL_CACHE_DIR"), no_folder)
    variables = os.environ | caches | {"TMPDIR": tmp_path}
    command = [sys.executable, "-c", GATHER, backend]
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert done.stdout == "[2]\n", done.stderr
    assert list(tmp_path.iterdir()) == [no_folder]
