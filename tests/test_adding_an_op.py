"""docs/adding-an-op.md, followed in a copy of the package from the command line."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib

import pytest

from harness import ROOT

PAGE = (ROOT / "docs/adding-an-op.md").read_text()
FILES = re.findall(r"^\| `(\S+)` \|.*\| `(tests/flip/\S+)` \|$", PAGE, re.MULTILINE)


def blocks(language):
    return re.findall(f"```{language}\n(.*?)```", PAGE, re.DOTALL)


def without(sign, diff):
    return "".join(line[1:] for line in diff.splitlines(keepends=True) if line[0] != sign)


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    root = tmp_path_factory.mktemp("checkout")
    for folder in ("codegen", "templates"):
        shutil.copytree(ROOT / folder, root / folder)
    for target, source in FILES:
        (root / target).parent.mkdir(exist_ok=True)
        shutil.copy(ROOT / source, root / target)
    registry = root / re.search(r"^In `(\S+)`:\n\n```diff", PAGE, re.MULTILINE)[1]
    for diff in blocks("diff"):
        text = registry.read_text()
        assert text.count(without("+", diff)) == 1
        registry.write_text(text.replace(without("+", diff), without("-", diff)))
    (root / "flip.json").write_text(*blocks("json"))
    return root


def python(checkout, *arguments, status=0):
    path = os.pathsep.join(map(str, (checkout / "codegen", ROOT / "tests")))
    done = subprocess.run(
        [sys.executable, *arguments],
        cwd=checkout,
        env={**os.environ, "PYTHONPATH": path},
        capture_output=True,
        text=True,
    )
    output = done.stdout + done.stderr
    assert done.returncode == status and "Traceback" not in output, output
    return output


def test_the_page_shows_each_file_whole():
    paths = sorted(ROOT.glob("tests/flip/*.*"))
    assert sorted(ROOT / source for _, source in FILES) == paths
    assert sorted(blocks("py") + blocks("mako")) == sorted(path.read_text() for path in paths)


def test_the_pages_commands_run(checkout):
    commands = [shlex.split(line) for line in "".join(blocks("sh")).splitlines()]
    said = {command[1]: python(checkout, "-m", *command) for command in commands}
    assert all("mirror" in said[name] for name in ("explain", "validate", "bench", "tune"))
    assert "flip" in said["ops"]
    (entry,) = json.loads((checkout / "tuning.json").read_text())["entries"]
    assert entry["settings"] is not None


def test_the_op_is_right_on_every_target(checkout):
    spec = {"op": "flip", "rank": 2, "dtype": "float32"}
    python(checkout, "-c", f"import harness; harness.assert_conforms({spec})")


def test_it_takes_only_a_matrix(checkout):
    keys = {"name": "line", "op": "flip", "shape": [4], "dtype": "float32"}
    (checkout / "line.json").write_text(json.dumps({"kernel": [keys]}))
    assert "takes a matrix" in python(checkout, "-m", "opsmith", "explain", "line.json", status=2)


def test_onnx_models_are_read_as_before(checkout):
    onnx = pytest.importorskip("onnx")
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 17]>'
        "net (float[1, 2, 8] x) => (float[1, 2, 1] y) { y = GlobalMaxPool(x) }"
    )
    onnx.save(model, checkout / "net.onnx")
    python(checkout, "-m", "opsmith", "from-onnx", "net.onnx", "--out", "net.toml")
    (keys,) = tomllib.loads((checkout / "net.toml").read_text())["kernel"]
    assert keys["op"] == "max_pool"
