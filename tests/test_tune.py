import json
import os
import signal
import subprocess
import sys

import pytest

import opsmith
from harness import run_cli, write_spec
from opsmith.errors import TuningWarning
from opsmith.tune import search, trials, tune
from opsmith.tune.space import Space
from opsmith.tuning import file as tuning_file

pytestmark = pytest.mark.opencl_cpu

SUM = {
    "name": "sum",
    "op": "reduce",
    "reduction": "var",
    "shape": [4, 3000],
    "axes": [1],
    "dtype": "float32",
}
SMALL = SUM | {"knobs": {"items_per_core": 16, "block": 1024}}  # which leaves only thread_work


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    path = tmp_path_factory.mktemp("tuning") / "tuning.json"
    (outcome,) = tune(SMALL, path, "opencl", "cpu")
    return outcome


def tuning(searched, folder, *others, **changes):
    """A file in which thread_work = 2 won, whatever this machine's noise said."""
    entry = searched.entry.model_dump() | {"settings": {"thread_work": 2}} | changes
    path = folder / f"{len(list(folder.iterdir()))}.json"
    path.write_text(json.dumps({"format": 1, "entries": [*others, entry]}))
    return path


def test_variants_race_each_over_its_own_knobs(tmp_path):
    spec = SUM | {"reduction": "sum", "thread_work": 4, "knobs": {"items_per_core": 16}}
    (outcome,) = tune(spec, tmp_path / "tuning.json", "opencl", "cpu")
    assert {"block=256", "prefer_streams=1", "block=256, prefer_streams=1"} <= {
        *outcome.entry.trials
    }
    assert outcome.candidates == 9
    assert not outcome.failures


def test_a_small_space_is_searched_whole(searched):
    assert sorted(searched.entry.trials) == [f"thread_work={n}" for n in (1, 16, 2, 8)]
    assert not searched.failures
    assert min(searched.entry.default_seconds, searched.entry.tuned_seconds) > 0


def test_the_search_prunes_and_starts_beside_the_default():
    space = Space.of(
        {"a": 2, "b": 1}, {"a": (1, 2, 3, 4), "b": (1, 2)}, lambda s: s["a"] * s["b"] < 8
    )
    order = list(space.nearest({}, ["a=1"]))
    assert space.pruned == 1
    assert sorted(map(str, order[:2])) == ["{'a': 3}", "{'b': 2}"]
    assert order[2] == {"a": 4}


def test_a_winner_must_beat_the_noise():
    noisy = [1.0, 1.3, 0.8, 1.1, 0.9] * 8
    assert search.wins_beyond_noise([time * 0.9 for time in noisy], noisy)
    assert not search.wins_beyond_noise([time * 0.99 for time in noisy], noisy)
    assert not search.wins_beyond_noise([0.95] * 40, noisy)


def sabotaged(job, settings, rounds, announce):
    """`trials.attempt`, with a different fault planted in each candidate's source."""
    from opsmith.api import compiling

    faults = {
        1: "oops;",
        2: "x += 1;",
        8: "x -= 1L << 44;",
        16: "while (*(volatile __global const float *)x < 99) {}",
    }
    load_stub, fault = compiling.load_stub, faults.get(settings.get("thread_work"), "")
    trials._bench_for(job)
    compiling.load_stub = lambda name, stub, source, *rest: load_stub(
        name, stub, source.replace("x += x_start;", f"x += x_start; {fault}"), *rest
    )
    try:
        return trials.attempt(job, settings, rounds, announce)
    finally:
        compiling.load_stub = load_stub


@pytest.mark.slow
def test_failures_are_counted_by_kind_and_skipped(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
    monkeypatch.setattr(trials, "attempt", sabotaged)
    (outcome,) = tune(SMALL, tmp_path / "tuning.json", "opencl", "cpu", timeout=10)
    assert outcome.failures == {"compile": 1, "wrong": 1, "crash": 1, "hang": 1}
    assert outcome.entry.settings == {}


def test_a_killed_run_resumes(tmp_path):
    path = tmp_path / "tuning.json"
    command = [
        sys.executable,
        "-m",
        "opsmith",
        "tune",
        write_spec(tmp_path, SMALL),
        "--out",
        path,
        "--backend",
        "opencl",
        "--schedule",
        "cpu",
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert "1/4 done, 0 failed" in process.stderr.readline()
        process.send_signal(signal.SIGKILL)
    (before,) = tuning_file.read_entries(path)
    (outcome,) = tune(SMALL, path, "opencl", "cpu")
    assert before["trials"].items() < outcome.entry.trials.items()
    assert len(tuning_file.read_entries(path)) == 1


def test_compile_generate_and_explain_use_the_file(searched, tmp_path):
    path, by_hand = tuning(searched, tmp_path), SMALL | {"thread_work": 2}
    assert (
        opsmith.compile(SMALL, "opencl", "cpu", tuning=path).source
        == opsmith.compile(by_hand, "opencl", "cpu").source
    )
    opsmith.generate(SMALL, tmp_path / "out", "opencl", "cpu", tuning=path)
    changes = opsmith.generate(by_hand, tmp_path / "out", "opencl", "cpu", check=True)
    assert changes.written == ("manifest.json",)  # which records the tuned settings
    explained = " ".join(opsmith.explain(SMALL | {"name": "renamed"}, tuning=path).split())
    assert f"thread_work = 2 (tuned on {searched.entry.device}, in {path.name})" in explained
    assert "block = 1024 (spec)" in explained


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"driver": "old"}, "stale"),
        ({"settings": {"thread_work": 999}}, "damaged"),
        ({"settings": "fast"}, "damaged"),
    ],
)
def test_a_bad_entry_is_reported_ignored_and_kept(change, message, searched, tmp_path):
    path = tuning(searched, tmp_path, **change)
    with pytest.warns(TuningWarning, match=message):
        kernel = opsmith.compile(SMALL, "opencl", "cpu", tuning=path)
    assert kernel.source == opsmith.compile(SMALL, "opencl", "cpu").source
    (bad,) = tuning_file.read_entries(path)
    tuning_file.store(path, [searched.entry.model_dump() | {"device": "another"}])
    assert bad in tuning_file.read_entries(path)


def test_an_entry_for_an_older_source_applies_and_seeds_the_search(searched, tmp_path):
    path = tuning(searched, tmp_path, source="0", settings={"thread_work": 16})
    with pytest.warns(TuningWarning, match="older source"):
        assert "thread_work = 16 (tuned" in opsmith.explain(SMALL, tuning=path)
    (outcome,) = tune(SMALL, path, "opencl", "cpu")
    assert next(iter(outcome.entry.trials)) == "thread_work=16"


def test_files_from_several_machines_merge(searched, tmp_path):
    files = [
        tuning(searched, tmp_path),
        tuning(searched, tmp_path, {"junk": 1}, device="Elsewhere", settings={"thread_work": 8}),
    ]
    merged = tmp_path / "merged.json"
    assert "3 entries" in run_cli("merge-tuning", *files, *files, "--out", merged).stdout
    spec = write_spec(tmp_path, SMALL)
    assert "--tuned-for" in run_cli("explain", spec, "--tuning", merged).stderr
    done = run_cli("explain", spec, "--tuning", merged, "--tuned-for", "elsewhere")
    assert "thread_work = 8 (tuned" in done.stdout
    assert "entry 2 is damaged" in done.stderr


def test_the_emulator_and_a_foreign_file_are_refused(tmp_path):
    with pytest.raises(ValueError, match="not timed"):
        tune(SMALL, tmp_path / "tuning.json", "cuda-emulator")
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(ValueError, match="left as it is"):
        tune(SMALL, tmp_path / "notes")
    assert (tmp_path / "notes").read_text() == "mine"
