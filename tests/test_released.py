"""Files that release 0.1.0 read or wrote still open."""

import shutil

import pytest

import opsmith
from harness import ROOT
from opsmith.errors import TuningWarning
from opsmith.validate.coverage import functions_in

SAMPLES = ROOT / "tests/released"


@pytest.mark.parametrize("choice", ["", ', "prefer_retired": 1'])
def test_a_released_tuning_file_applies_to_a_released_spec(tmp_path, choice):
    # The defaults won both searches, so the entries are given a setting that shows.
    text = (SAMPLES / "tuning.json").read_text()
    path = tmp_path / "tuning.json"
    path.write_text(text.replace('"settings": {}', f'"settings": {{"thread_work": 2{choice}}}'))
    with pytest.warns(TuningWarning, match="older source"):
        explained = opsmith.explain(SAMPLES / "spec.toml", tuning=path)
    assert explained.count("thread_work = 2 (tuned on") == 2


def test_a_released_manifest_still_owns_its_files(tmp_path):
    shutil.copy(SAMPLES / "manifest.json", tmp_path)
    (tmp_path / "cuda").mkdir()
    (tmp_path / "cuda/acme_cu.c").write_text("as it was")
    changes = opsmith.generate(SAMPLES / "spec.toml", tmp_path, "opencl")
    assert changes.removed == ("cuda/acme_cu.c",)


def test_tuning_is_still_importable_from_its_released_modules():
    from opsmith.api import tuned, tuning_file
    from opsmith.tuning import applying, file

    assert (tuned.Tuning, tuning_file.merge) == (applying.Tuning, file.merge)


def test_a_released_sources_fallback_has_only_its_own_functions():
    head = "__kernel\nvoid {}(\n    const int n)\n{{}}\n"
    usual, small = head.format("k_gpu_copy_i32"), head.format("k_fallback_copy_i32")
    source = f"#ifndef SCHEDULE_FALLBACK\n{usual}#else  // SCHEDULE_FALLBACK\n{small}#endif\n"
    assert [*functions_in(source, "k_fallback_", {"k_gpu_copy_i32"})] == ["k_fallback_copy_i32"]
    assert [*functions_in(usual, "k_fallback_", {"k_gpu_copy_i32"})] == ["k_gpu_copy_i32"]
