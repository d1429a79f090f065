"""The importer bakes only what a model promises, and serves a node whatever else is unknown."""

import numpy as np
import onnx
import onnx.parser
import pytest

from harness import run_cli
from opsmith.errors import UsageError
from opsmith.onnx import checking
from opsmith.onnx.from_onnx import from_onnx

HIDE_RANK = """shape = Shape(x)
    all = Greater(shape, zero)
    again = Compress(shape, all)
    hidden = Reshape(x, again)"""


def parsed(text, opset=18):
    versions = f'["" : {opset}, "local" : 1, "com.microsoft" : 1]'
    return onnx.parser.parse_model(f"<ir_version: 9, opset_import: {versions}>\n{text}")


@pytest.fixture
def served(tmp_path):
    """The kernels for a model. They must serve every node, and agree with ONNX Runtime."""

    def kernels(model, inputs=None, saving=None, **options):
        onnx.save(model, tmp_path / "model.onnx", **saving or {})
        imported = from_onnx(tmp_path / "model.onnx", conv=True, **options)
        checked = checking.check(imported, inputs)
        assert (imported.missed, checked.faults, checked.unreached) == ({}, [], [])
        assert len(checked.agreed) == imported.wanted_count > 0
        return imported.kernels

    return kernels


@pytest.mark.parametrize("unknown", [-1, 0, "?", "None", "p2o.DynamicDimension"])
def test_unknown_dims_are_neither_numbers_nor_one_value(unknown, served):
    model = parsed("""g (float[N,2,H,W] x) => (float[?,?,?,?] y) {
        half = MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(x)
        y = GlobalAveragePool(half) }""")
    for n in (0, 2, 3):
        dim = model.graph.input[0].type.tensor_type.shape.dim[n]
        setattr(dim, "dim_param" if isinstance(unknown, str) else "dim_value", unknown)
    x = np.random.default_rng(0).random((1, 2, 9, 14), np.float32)
    assert served(model, {"x": x})[1]["shape"][1:] == (2, "d2", "d3")


def test_a_ceil_mode_pool_drops_a_window_that_starts_past_the_end(served):
    text = """g (float[1,1,10] x) => (float[?,?,?] y) {
        half = MaxPool<kernel_shape=[1], strides=[2], ceil_mode=1>(x)
        more = MaxPool<kernel_shape=[2], strides=[2], ceil_mode=1>(half)
        y = GlobalAveragePool(more) }"""
    assert [keys["shape"][2] for keys in served(parsed(text, 17))] == [10, 5, 3]


def test_recorded_shapes_and_defaults_are_no_promise(served):
    model = parsed("""g (float[batch,4] x, int64[1] axes) => (float[1,1] y)
        <float[1,4] kept, int64[1] axes = {1}> {
        kept = Relu(x)
        y = ReduceSum(kept, axes) }""")
    (keys,) = served(model, {"x": np.ones((3, 4), np.float32), "axes": np.array([0])})
    assert (keys["max_rank"], keys["axes"]) == (2, "axes")


@pytest.mark.parametrize(
    ("node", "wanted"),
    [
        ("ReduceMax(hidden, last)", {"max_rank": 8, "axes": (-1,)}),
        ("Gather<axis=-2>(hidden, last)", {"max_rank": 8, "axis": -2}),
        ("GlobalMaxPool(hidden)", {"reduction": "max", "axes": "axes"}),
        ("AveragePool<kernel_shape=[2]>(hidden)", {"shape": ("d0", "d1", "d2")}),
        ("Conv(hidden, w)", {"shape": ("d0", 2, "d2")}),
        ("ConvTranspose(hidden, w)", {"weights_shape": (2, 2, 1)}),
    ],
    ids=lambda x: x.partition("(")[0] if isinstance(x, str) else "",
)
def test_an_unknown_rank_is_served(node, wanted, served):
    (keys,) = served(
        parsed(f"""g (float[N,2,L] x) => (float[] y)
        <int64 zero = {{0}}, int64[1] last = {{-1}}, float[2,2,1] w = {{1,2,3,4}}> {{
        {HIDE_RANK}
        y = {node} }}""")
    )
    assert keys.items() >= wanted.items()


def test_empty_attributes_have_their_defaults(served):
    empty = 'strides: ints = [], pads: ints = [], dilations: ints = [], auto_pad = ""'
    model = parsed(f"""g (float[1,1,8] x, float[1,1,2] w) => (float[] y) {{
        less = MaxPool<kernel_shape=[3], {empty}>(x)
        y = ConvTranspose<output_padding: ints = [], output_shape: ints = [],
            {empty}>(less, w) }}""")
    assert [keys["shape"] for keys in served(model)] == [(1, 1, 8), (1, 1, 6)]


def test_col2im_takes_its_image_at_run_time(served):
    model = parsed("""g (float[1,8,6] x, int64[2] image) => (float[] y) <int64[2] block = {2,2}> {
        y = Col2Im(x, image, block) }""")
    (keys,) = served(model, {"x": np.ones((1, 8, 6), np.float32), "image": np.array([3, 4])})
    assert keys["shape"] == (1, 2, "image_shape0", "image_shape1")


def test_nodes_after_an_unknown_op_are_served(served):
    model = parsed("""g (float[2,3] x) => (float[] y) {
        smooth = com.microsoft.Gelu(x)
        positive = Abs(smooth)
        y = ReduceMax(positive) }""")
    assert served(model)[0]["dtype"].name == "float32"


def test_constant_chains_fold_and_shapes_get_no_gather(served):
    model = parsed("""g (float[N,2,6] x) => (float[] y) {
        one = Constant<value_ints=[1]>()
        zero = Sub(one, one)
        shape = Shape(x)
        batch = Gather(shape, zero)
        rest = Constant<value_ints=[3,4]>()
        wanted = Concat<axis=0>(batch, rest)
        reshaped = Reshape(x, wanted)
        narrow = Cast<to=6>(one)
        axes = Cast<to=7>(narrow)
        y = ReduceMean(reshaped, axes) }""")
    (keys,) = served(model)
    assert (keys["shape"], keys["axes"]) == (("d0", 3, 4), (1,))


def test_small_tensors_are_read_from_external_data(served, tmp_path):
    model = parsed("g (float[2,5] x) => (float[] y) { y = ReduceMean(x, axes) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.array([1]), "axes"))
    saving = {"save_as_external_data": True, "location": "data", "size_threshold": 0}
    assert served(model, saving=saving)[0]["axes"] == (1,)

    (tmp_path / "inner").mkdir()
    model.graph.initializer[0].external_data[0].value = "../data"
    (tmp_path / "inner/model.onnx").write_bytes(model.SerializeToString())
    assert from_onnx(tmp_path / "inner/model.onnx").kernels[0]["axes"] == "axes"


def test_functions_branches_and_loops_are_searched(served):
    model = parsed("""g (float[1,2,8] x, bool choice) => (float[] y) <int64 turns = {2}> {
        first = local.Halve(x)
        either = If(choice) <
            then_branch = a () => (float[] kept) { kept = Identity(first) },
            else_branch = b () => (float[] less) { less = local.Halve(first) } >
        y = Loop(turns, choice, either) <
            body = c (int64 turn, bool on, float[1,2,4] state) => (bool more, float[] next) {
                more = Identity(on)
                next = AveragePool<kernel_shape=[2]>(state) } > }
        <domain: "local", opset_import: ["" : 17]>
        Halve <taps: ints = [2]> (a) => (b) {
            b = MaxPool<kernel_shape: ints = @taps, strides=[2]>(a) }""")
    assert [keys["shape"] for keys in served(model)] == [(1, 2, 8), (1, 2, 4), ("d0", "d1", "d2")]


def test_the_scan_of_opset_8_is_checked(served):
    text = """g (float[2,3] start, float[2,4,3] xs, int64[2] lengths) => (float[] end) {
        end = Scan<num_scan_inputs=1, body = b (float[3] s, float[3] x) => (float[3] t) {
            both = Add(s, x)
            top = ReduceMax<axes=[0]>(both)
            t = Add(s, top) }>(LENGTHS, start, xs) }"""
    for lengths in ('""', "lengths"):
        served(parsed(text.replace("LENGTHS", lengths), 8))


def test_a_function_that_calls_itself_is_refused(tmp_path):
    model = parsed("""g (float[2] x) => (float[] y) { y = local.Again(x) }
        <domain: "local", opset_import: ["local" : 1]> Again (a) => (b) { b = local.Again(a) }""")
    onnx.save(model, tmp_path / "model.onnx")
    with pytest.raises(UsageError, match="damaged"):
        from_onnx(tmp_path / "model.onnx")


def test_activations_are_fused_only_where_nothing_else_reads_the_result(served):
    model = parsed("""g (float[N,2,L] x) => (float[] y, float[] d)
        <float[2,2,1] w = {1,-2,3,-4}, float top = {0.5}> {
        a = Conv(x, w)
        gate = Sigmoid(a)
        b = Mul(a, gate)
        pooled = AveragePool<kernel_shape=[2]>(b)
        c = Clip(pooled, , top)
        d = Conv(c, w)
        y = Relu(d) }""")
    assert [keys.get("post_ops") for keys in served(model, fuse=True)] == [
        [{"kind": "silu"}],
        [{"kind": "clip", "max": 0.5}],
        None,
    ]


def test_several_models_share_kernels(tmp_path):
    for name in ("left", "right"):
        text = f"g (float[{name},4] x) => (float[] y) {{ a = Relu(x)\n y = ReduceSum(a) }}"
        onnx.save(parsed(text), tmp_path / f"{name}.onnx")
    spec = tmp_path / "spec.toml"
    done = run_cli(
        "from-onnx", *sorted(tmp_path.glob("*.onnx")), "-o", spec, "--prefix", "acme", "--check"
    )
    assert done.stdout.splitlines() == [
        "Other ops: 2 Relu",
        f"{spec}: 1 kernels",
        "check: 2 nodes agree with ONNX Runtime, 0 failed",
        "served 2 of 2 nodes",
    ]
    assert 'prefix = "acme"' in spec.read_text()
    assert 'nodes = ["left:ReduceSum #1", "right:ReduceSum #1"]' in spec.read_text()


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({"reduction": "l1"}, "differ"),
        ({"axes": [0]}, "not float32"),
        ({"shape": [3, 9]}, "refuses"),
    ],
)
def test_the_check_finds_a_wrong_kernel(change, fault, tmp_path):
    onnx.save(parsed("g (float[2,9] x) => (float[] y) { y = ReduceMean(x) }"), tmp_path / "m.onnx")
    imported = from_onnx(tmp_path / "m.onnx")
    imported.kernels[0].update(change)
    ((_, found),) = checking.check(imported).faults
    assert fault in found
