"""The validation page and the JavaScript stubs, in Chromium."""

import shutil

import pytest

import opsmith
from browsing import saved_report, serving, visiting
from harness import ROOT, run_cli, write_spec
from opsmith.errors import UsageError
from opsmith.page import write_page

TAKE = {"name": "take", "op": "gather", "shape": [50, 8], "indices_shape": [9], "dtype": "float32"}
ROWS = {"op": "reduce", "shape": [5, 700], "axes": [1], "dtype": "float32"}
BAG = {"op": "segment_reduce", "indexed": True, "weighted": True, "shape": [40, 64], "segments": 9}
CACHE = {"shape": [9, 64], "indices_shape": [4], "dtype": "float32"}
BEYOND_THE_STOCK = [
    ROWS | {"reduction": "sum", "map": "erf(x) + tanh(x) * abs(x) ** 1.5 + x % 0.7 + sigmoid(x)"},
    ROWS | {"reduction": "max", "map": "log(x) if x > 0 else exp(x)", "finish": "r / n"},
    ROWS | {"reduction": "mean", "dtype": "int32"},
    ROWS | {"reduction": "sum", "map": "x // 3 - x ** 2", "dtype": "int8"},
    BAG | {"reduction": "max", "arg": True, "dtype": "bfloat16", "examples": [{"entries": 3000}]},
    CACHE | {"op": "gather", "shape": [9, 256], "quantised": "q4_k"},
    CACHE | {"op": "scatter", "quantised": "q8_0"},
    CACHE | {"op": "scatter", "reduction": "mean", "dtype": "int16"},
    CACHE | {"op": "scatter", "reduction": "max", "views": {"data": [1, 9]}},
]


def results_of(spec, folder, **options):
    with visiting(write_page(spec, folder, **options).as_uri()) as page:
        return saved_report(page), page.inner_text("body")


def test_the_stock_library_passes(tmp_path):
    report, text = results_of(ROOT / "specs/stock.toml", tmp_path)
    assert [x for x in report["results"] if x["status"] != "passed" or x["notes"]] == []
    assert all(x["functions_run"] == x["functions"] and x["timing"] for x in report["results"])
    assert "38 of 38 kernels passed" in text
    assert ("software and not a GPU" in text) == report["adapter"]["is_software"]


def test_expressions_quantised_rows_integers_and_views_pass(tmp_path):
    kernels = [keys | {"name": f"k{n}"} for n, keys in enumerate(BEYOND_THE_STOCK)]
    report, _ = results_of({"kernel": kernels}, tmp_path)
    assert [x for x in report["results"] if x["status"] != "passed"] == []


def test_planted_faults_fail_and_the_rest_go_on(tmp_path):
    faults = {
        "wrong_row": ("rows[n] * 8", "rows[n] * 4", "is "),
        "silent": ("if bad {", "if false {", "went unreported"),
        "one_short": ("if i < 72", "if i < 71", "element 71 of out"),
        "broken": ("let first", "careless first", "did not compile"),
    }
    spec = {"kernel": [TAKE | {"name": name} for name in (*faults, "sound")]}
    opsmith.generate(spec, tree := tmp_path / "tree", "webgpu", stubs="javascript")
    for name, (right, wrong, _) in faults.items():
        path = tree / f"webgpu/{name}.wgsl"
        assert right in path.read_text()
        path.write_text(path.read_text().replace(right, wrong))
    report, text = results_of(spec, tmp_path / "page", tree=tree)
    *faulty, sound = report["results"]
    assert (report["passed"], sound["status"]) == (False, "passed")
    for result, (_, _, words) in zip(faulty, faults.values(), strict=True):
        assert (result["status"], words in result["notes"][0]) == ("failed", True), result
    assert f"{len(faults)} of {len(faults) + 1} kernels failed" in text


def test_what_was_not_judged_is_never_called_passed(tmp_path):
    large = TAKE | {"name": "large", "shape": [100_000, 64]}
    free = ROWS | {"name": "free", "reduction": "sum", "finish": "r + n * 1e38"}
    report, text = results_of({"kernel": [large, free]}, tmp_path)
    assert [x["status"] for x in report["results"]] == ["passed", "not checked"]
    assert not report["passed"]
    assert "Scaled down" in text and "100% of its values" in text


def test_a_name_stays_text_and_nothing_is_sent(tmp_path):
    name = "<img src=x onerror=alert(1)>&amp;.json"
    spec = write_spec(tmp_path, TAKE, TAKE | {"name": "doubles", "dtype": "float64"})
    done = run_cli(
        "validate", spec.rename(tmp_path / name), "--backend", "webgpu", "--page", tmp_path / "page"
    )
    assert done.returncode == 0, done.stderr
    with serving(tmp_path / "page") as url, visiting(url) as page:
        assert [x["status"] for x in saved_report(page)["results"]] == ["passed", "unsupported"]
        assert (page.inner_text("#title"), page.locator("img").count()) == (name, 0)
        assert page.evaluate("fetch('index.html').then(() => 'sent', () => 'refused')") == "refused"


def test_a_browser_with_no_webgpu_is_told_so(tmp_path):
    with visiting(write_page(TAKE, tmp_path).as_uri(), has_webgpu=False) as page:
        page.wait_for_selector("#summary[data-state=absent]")
        assert page.inner_text("#headline") == "This browser has no WebGPU"


def test_a_page_replaces_only_its_own_files(tmp_path):
    write_page(TAKE | {"name": "old"}, tmp_path)
    write_page(TAKE, tmp_path)
    assert [path.name for path in (tmp_path / "kernels").iterdir()] == ["take.js"]
    (tmp_path / "index.html").write_text("mine")
    with pytest.raises(UsageError, match="in the way"):
        write_page(TAKE, tmp_path)
    assert (tmp_path / "index.html").read_text() == "mine"


MISUSES = """async () => {
    const { load } = await import("./kernels/webgpu/embedding.js");
    const device = await (await navigator.gpu.requestAdapter()).requestDevice();
    const kernel = await load(device);
    const newBuffer = (size) => device.createBuffer({ size, usage: GPUBufferUsage.STORAGE });
    const buffer = newBuffer(1024), at = (offset, ...shape) => ({ buffer, offset, shape });
    const tried = async (inputs, out, workspace) => {
        device.pushErrorScope("validation");
        try {
            const encoder = device.createCommandEncoder();
            kernel.record(encoder, inputs, [out], { workspace });
            device.queue.submit([encoder.finish()]);
            return (await device.popErrorScope())?.message ?? "ran";
        } catch (error) {
            return error.message;
        }
    };
    const inputs = [at(0, 3, 2), at(256, 2)], found = [];
    for (const [offset, width] of [[512, 2], [264, 2], [8, 2], [512, 3], [1016, 2], [514, 2]]) {
        found.push(await tried(inputs, at(offset, 2, width)));
    }
    found.push(await tried([at(0, 6), inputs[1]], at(512, 2, 2)));
    const large = { buffer: newBuffer(2 ** 28), shape: [2 ** 25, 2] };
    found.push(await tried([large, inputs[1]], at(512, 2, 2)));
    found.push(await tried(inputs, at(512, 2, 2), buffer));
    device.destroy();
    await device.lost;
    return [...found, await tried(inputs, at(512, 2, 2))];
}"""


def test_the_example_and_what_a_stub_refuses(tmp_path):
    folder = shutil.copytree(ROOT / "examples/webgpu", tmp_path / "example")
    opsmith.generate(folder / "spec.toml", folder / "kernels", "webgpu")
    with serving(folder) as url, visiting(url) as page:
        assert page.wait_for_selector("output:not(:empty)").inner_text() == "[2, 2]: 5 6 1 2"
        messages = page.evaluate(MISUSES)
    wanted = ["ran", "multiple of 256", "out overlaps data", "must have shape [2, 2]"]
    wanted += ["must have 1032 bytes", "multiple of 4", "must have rank 2"]
    wanted += ["maxStorageBufferBindingSize", "the workspace needs", "the device was lost"]
    assert [x for x, words in zip(messages, wanted, strict=True) if words not in x] == []
