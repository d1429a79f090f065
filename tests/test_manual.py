"""The manual's examples run, and what the tool says of itself is true."""

import json
import re
import tomllib

import jsonschema
import pytest

import opsmith
from harness import ROOT, run_cli
from opsmith import planner
from opsmith.ops import MODELS

PAGES = {
    path.name: path.read_text() for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}


def blocks(language):
    found = [
        (name, text)
        for name, page in PAGES.items()
        for text in re.findall(f"```{language}\n(.*?)```", page, re.DOTALL)
    ]
    return pytest.mark.parametrize(
        "text", [text for _, text in found], ids=[name for name, _ in found]
    )


@blocks("python")
def test_python_example(text):
    assert "assert" in text
    exec(text, {})


@blocks("toml")
def test_spec_example(text):
    assert planner.load(tomllib.loads(text)).kernels


def test_the_readmes_excerpt_is_what_its_spec_emits(tmp_path):
    spec, excerpt = (
        re.search(f"```{language}\n(.*?)```", PAGES["README.md"], re.DOTALL)[1]
        for language in ("toml", "cuda")
    )
    opsmith.generate(tomllib.loads(spec), tmp_path)
    assert excerpt in (tmp_path / "cuda/take_along.cu").read_text()


def test_every_op_and_key_is_in_the_manual():
    text = PAGES["spec.md"] + PAGES["ops.md"]
    words = {*MODELS, *(key for model in MODELS.values() for key in model.model_fields)}
    assert [word for word in words if f"`{word}" not in text] == []


def test_an_op_is_offered_only_the_reductions_that_it_takes():
    rules = json.loads(run_cli("schema").stdout)["properties"]["kernel"]["items"]["allOf"]
    keys = {rule["if"]["properties"]["op"]["const"]: rule["then"]["properties"] for rule in rules}
    offered = {op: keys[op]["reduction"]["anyOf"][0]["examples"] for op in ("reduce", "scatter")}
    assert "add" in set(offered["scatter"]) - set(offered["reduce"])
    assert all(form["description"] for own in keys.values() for form in own.values())


def test_init_schema_and_ops(tmp_path):
    starter, schema = tmp_path / "spec.toml", json.loads(run_cli("schema").stdout)
    assert [run_cli("init", starter).returncode for _ in range(2)] == [0, 2]
    for path in [starter, *ROOT.glob("specs/*.toml")]:
        jsonschema.validate(tomllib.loads(path.read_text()), schema)
        assert planner.load(path).kernels
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(
            {"kernel": [{"name": "a", "op": "gather", "dtype": "b4", "pads": 1}]}, schema
        )
    assert "ceil_mode" in run_cli("ops", "MaxPool").stdout
    assert all(op in run_cli("ops").stdout for op in ("col2im", "reduce"))
    assert opsmith.__version__ in run_cli("--version").stdout
