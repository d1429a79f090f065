"""The functions of `opsmith.torch`, under PyTorch's transforms and beside its own."""

import numpy as np
import pytest
import torch
import torch.nn.functional as functional
from torch.autograd import gradcheck, gradgradcheck

import opsmith.torch as ours
from opsmith.torch import running
from opsmith.torch.jobs import windows

pytestmark = pytest.mark.filterwarnings("ignore:.*beta:UserWarning")

INDEX = torch.tensor([[[0, 2], [1, 1]], [[2, 2], [0, 1]]])
ROWS, STARTS = torch.tensor([0, 2, 1, 2]), torch.tensor([0, 1, 1])
PLACES = torch.tensor([[[1, 2], [0, 3]]])
GRID = torch.linspace(-1.2, 0.9, 12).double().view(1, 2, 3, 2)


def theirs(name):
    return getattr(functional, name, None) or getattr(torch, name)


def reducing(name, reduce, include_self):
    index, updates = (INDEX, (2, 2, 2)) if name == "scatter_reduce" else (ROWS, (2, 4, 2))
    options = {"reduce": reduce, "include_self": include_self}
    return name, [(2, 3, 2), updates], lambda f, x, y: f(x, 1, index, y, **options)


def bagging(mode, **options):
    return "embedding_bag", [(3, 2)], lambda f, x: f(ROWS, x, STARTS, mode=mode, **options)


def segmenting(reduce):
    return "segment_reduce", [(4, 2)], lambda f, x: f(x, reduce, lengths=torch.tensor([1, 3]))


# The function, the shapes of the float inputs, and a call that suits ours and PyTorch's.
CALLS = {
    "gather": ("gather", [(2, 3, 4)], lambda f, x: f(x, -2, INDEX)),
    "expanded gather": ("gather", [(3, 2)], lambda f, x: f(x, 0, ROWS[:, None].expand(4, 2))),
    "index_select": ("index_select", [(2, 3)], lambda f, x: f(x, 1, ROWS)),
    "embedding": ("embedding", [(3, 2)], lambda f, x: f(INDEX, x)),
    "scatter": ("scatter", [(1, 2, 4), (1, 2, 2)], lambda f, x, y: f(x, 2, PLACES, y)),
    "scatter_add": ("scatter_add", [(2, 3, 4), (2, 2, 2)], lambda f, x, y: f(x, 1, INDEX, y)),
    "index_add": ("index_add", [(2, 3), (2, 4)], lambda f, x, y: f(x, 1, ROWS, y, alpha=2)),
    "scatter mean": reducing("scatter_reduce", "mean", False),
    "scatter max": reducing("scatter_reduce", "amax", True),
    "index prod": reducing("index_reduce", "prod", True),
    "index min": reducing("index_reduce", "amin", False),
    "bag mean": bagging("mean"),
    "bag max": bagging("max"),
    "weighted bag": (
        "embedding_bag",
        [(3, 2), (4,)],
        lambda f, x, y: f(ROWS, x, STARTS, mode="sum", per_sample_weights=y),
    ),
    "segment sum": segmenting("sum"),
    "segment max": segmenting("max"),
    "unfold": ("unfold", [(1, 2, 4, 3)], lambda f, x: f(x, (3, 2), 1, 1, 2)),
    "fold": ("fold", [(1, 6, 9)], lambda f, x: f(x, (5, 4), (3, 2), 1, 1, 2)),
    "max_pool": ("max_pool2d", [(1, 2, 4, 3)], lambda f, x: f(x, 3, 2, 1, ceil_mode=True)),
    "avg_pool": ("avg_pool3d", [(1, 1, 3, 3, 4)], lambda f, x: f(x, 3, 2, 1, True, True, 5)),
    "adaptive_avg_pool": ("adaptive_avg_pool2d", [(2, 5, 3)], lambda f, x: f(x, (3, None))),
    "adaptive_max_pool": ("adaptive_max_pool1d", [(2, 2, 7)], lambda f, x: f(x, 3)),
    "max_unpool": ("max_unpool1d", [(1, 2, 2)], lambda f, x: f(x, PLACES, 2)),
    "interpolate": ("interpolate", [(1, 2, 3, 4)], lambda f, x: f(x, None, 1.5, "bilinear")),
    "grid_sample": (
        "grid_sample",
        [(1, 2, 3, 4)],
        lambda f, x: f(x, GRID, "bilinear", "border", True),
    ),
}
QUICK = ("gather", "scatter mean", "weighted bag", "fold", "max_pool", "avg_pool", "interpolate")
EVERY = [x if x in QUICK else pytest.param(x, marks=pytest.mark.slow) for x in CALLS]


def prepared(case):
    """Our function and PyTorch's, of the float inputs alone, and some that are not contiguous."""
    name, shapes, call = CALLS[case]
    torch.manual_seed(0)
    inputs = [torch.randn(*shape, 2).double()[..., 0].requires_grad_() for shape in shapes]
    own, other = getattr(ours, name), theirs(name)
    return (lambda *given: call(own, *given)), (lambda *given: call(other, *given)), inputs


@pytest.mark.parametrize("case", EVERY)
def test_derivatives(case):
    function, wanted, inputs = prepared(case)
    torch.testing.assert_close(function(*inputs), wanted(*inputs))
    batched = {"check_batched_grad": True}
    assert gradcheck(
        function, inputs, check_forward_ad=True, check_batched_forward_grad=True, **batched
    )
    # The second derivatives of a grid sample are PyTorch's, which have no forward mode.
    assert gradgradcheck(function, inputs, check_fwd_over_rev=case != "grid_sample", **batched)


@pytest.mark.parametrize("case", EVERY)
def test_transforms(case):
    function, wanted, inputs = prepared(case)
    every = tuple(range(len(inputs)))
    slopes = torch.autograd.functional.jacobian(wanted, tuple(inputs))
    for jacobian in (torch.func.jacrev, torch.func.jacfwd):
        torch.testing.assert_close(jacobian(function, every)(*inputs), slopes)
    batches = [torch.stack([x, -x]) for x in inputs]
    got, each = torch.vmap(function)(*batches), torch.stack(list(map(wanted, *batches)))
    torch.testing.assert_close(got, each)
    torch.testing.assert_close(
        *(torch.autograd.grad(x.square().sum(), batches) for x in (got, each))
    )


class Calling(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *given):
        return self.function(*given)


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize("case", EVERY)
def test_compiled_exported_and_traced(case):
    function, wanted, inputs = prepared(case)
    torch.compiler.reset()
    for made in (
        torch.compile(function, backend="aot_eager", fullgraph=True),
        torch.export.export(Calling(function), tuple(inputs)).module(),
        # PyTorch cannot trace its own unpools.
        function if case == "max_unpool" else torch.jit.trace(function, tuple(inputs)),
    ):
        results = made(*inputs), wanted(*inputs)
        torch.testing.assert_close(*results)
        torch.testing.assert_close(
            *(torch.autograd.grad(x.square().sum(), inputs) for x in results)
        )


def test_opcheck():
    def floats(*shape):
        return torch.randn(shape, dtype=torch.float64, requires_grad=True)

    x, window, pool = floats(2, 3, 4), [2, 1, 0, 1], ([2, 1, 0, 1], "floor", False)
    ends, table = torch.tensor([0, 1, 4]), floats(3, 2)
    resizing = False, [], "linear", False, False
    calls = {
        "take": (x, 1, INDEX, True, False),
        "take_grad": (floats(2, 2, 2), 1, INDEX, [2, 3, 4], True, False),
        "embed": (table, ROWS, 1),
        "put": (x, 1, INDEX, floats(2, 2, 2), "mean", True, True, False),
        "put_nonlinear": (x, 1, INDEX, floats(2, 2, 2), "max", True, True, False),
        "bag": (table, ends, ROWS, floats(4), "sum", -1),
        "bag_grad": (floats(2, 2), ends, ROWS, floats(4), "sum", -1, 3),
        "bag_weights_grad": (floats(2, 2), ends, ROWS, table, -1),
        "bag_winners": (table, ends, ROWS, -1),
        "closed_offsets": (STARTS, "starts", 4),
        "max_pool": (x, *pool),
        "max_pool_indices": (x, *pool),
        "max_pool_grad": (floats(1, 2, 2), torch.tensor([[[0, 1], [1, 2]]]), [3], *pool),
        "avg_pool": (x, *pool, False, 0),
        "avg_pool_grad": (x, [5], *pool, False, 0),
        "unfold": (x, window),
        "fold": (x, [4], [3, 1, 1, 1]),
        "resize": (x, [7], *resizing),
        "resize_grad": (x, [3], *resizing),
        "grid_sample": (floats(1, 2, 3, 4), GRID, False, 0, 0, True),
        "grid_sample_grad": (floats(1, 2, 2, 3), floats(1, 2, 3, 4), GRID, False, 0, 0, True),
        "segment_softmax": (floats(4, 2), ends),
        "segment_softmax_grad": (floats(4, 2), floats(4, 2), ends),
        # These four are in programs that were exported with earlier releases.
        "gather": (x, 1, INDEX, True),
        "scatter_add": (x, 1, INDEX, floats(2, 2, 2), True),
        "pool": (x, "max_pool", [2, 3, 3], window, "indices"),
        "pool_grad": (x.detach(), INDEX, "avg_pool", [2, 3, 5], window, ""),
    }
    registered = {name for name in torch._C._dispatch_get_all_op_names() if "opsmith::" in name}
    assert registered == {f"opsmith::{name}" for name in calls}
    for name, arguments in calls.items():
        verdicts = torch.library.opcheck(getattr(torch.ops.opsmith, name), arguments)
        assert set(verdicts.values()) == {"SUCCESS"}


def test_the_functions_for_any_rank():
    x = torch.randn(2, 3, 6, 5)
    for own, wanted in [
        (ours.max_pool(x, 2, stride=[2]), functional.max_pool2d(x, 2)),
        (ours.max_pool(x[0], 2), functional.max_pool1d(x[0], 2)),
        (ours.max_pool(x[0], (2, 2)), functional.max_pool2d(x[0], 2)),
        (ours.avg_pool(x, np.int64(2)), functional.avg_pool2d(x, 2)),
        (ours.avg_pool(x[0], 2, divisor_override=1), functional.avg_pool1d(x[0], 2) * 2),
        (ours.avg_pool(x[0, :0], 2, divisor_override=1), torch.empty(0, 6, 2)),
        (ours.adaptive_avg_pool(x, 2), functional.adaptive_avg_pool2d(x, 2)),
        (ours.adaptive_max_pool(x[:0], 2), functional.adaptive_max_pool2d(x[:0], 2)),
        (ours.gather(x[0, 0, 0], 0, torch.tensor(-1)), x[0, 0, 0, -1]),
        (ours.index_add(x, 0, ROWS[:0], x[:0]), x),
        (ours.fold(ours.unfold(x[0], [5]), [5], [5]), x[0]),
    ]:
        torch.testing.assert_close(own, wanted)
    for bad in ({"stride": 0}, {"padding": 2}, {"divisor_override": 0}, {"kernel_size": 0}):
        for image in (x, x[0]):
            with pytest.raises(RuntimeError):
                ours.avg_pool(image, **{"kernel_size": 2} | bad)


def test_a_divisor_is_applied_before_the_rounding():
    x = torch.full((1, 2, 256, 256), 0.5, dtype=torch.float16)
    assert ours.avg_pool(x, 256, divisor_override=1024).flatten().tolist() == [32, 32]


def test_a_bad_index_is_named():
    with pytest.raises(IndexError, match="index -1 is out of bounds for dimension 0 with size 3"):
        ours.index_select(torch.ones(3, 2), 0, torch.tensor([0, -1]))


@pytest.mark.parametrize("name", ["max_pool2d", "avg_pool3d", "adaptive_max_pool3d"])
def test_autocast_gives_pytorchs_types(name):
    x = torch.randn(2, 4, 4, 4).bfloat16()
    with torch.autocast("cpu"):
        torch.testing.assert_close(getattr(ours, name)(x, 2), theirs(name)(x, 2))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_worker_runs_kernels():
    x = torch.randn(4, 8, 64, 64)
    wanted = ours.max_pool(x, 2)
    options = {"num_workers": 1, "timeout": 120, "multiprocessing_context": "fork"}
    loader = torch.utils.data.DataLoader(
        [x], collate_fn=lambda items: ours.max_pool(items[0], 2), **options
    )
    assert next(iter(loader)).equal(wanted)


def test_channels_last_stays_so_and_a_new_batch_compiles_nothing():
    for batch in (2, 5):
        before = running.kernel_for.cache_info().misses
        x = torch.randn(batch, 9, 6, 6).bfloat16().to(memory_format=torch.channels_last)
        got = ours.max_pool(x, 2, return_indices=True)
        wanted = functional.max_pool2d(x, 2, return_indices=True)
        torch.testing.assert_close(got, wanted, check_stride=True)
    assert running.kernel_for.cache_info().misses == before


def test_a_window_that_follows_the_input_stops_compiling():
    before = running.kernel_for.cache_info().misses
    for length in range(10, 40):
        x = torch.randn(2, 3, length)
        torch.testing.assert_close(
            *(f(x, length // 2) for f in (ours.avg_pool, theirs("avg_pool1d")))
        )
    assert running.kernel_for.cache_info().misses - before <= 5


def test_earlier_windows_do_not_change_a_windows_kernel(monkeypatch):
    monkeypatch.setattr(windows, "job", lambda keys, *_: keys["kernel_shape"])
    x = torch.empty(1, 1, 64)
    baked = [
        windows.avg_pool(x, [taps, taps, 0, 1], "floor", False, False, 0) == [taps]
        for taps in range(32, 1, -1)
    ]
    assert baked == [False] * 16 + [True] * 15


def test_an_expanded_index_is_not_copied():
    data, index = torch.zeros(3, 4096), ROWS[:, None].expand(4, 4096)
    updates = torch.ones(()).expand(4, 4096)
    with torch.profiler.profile() as profile:
        got = ours.scatter_add(data, 0, index, updates)
    assert got[:, -1].tolist() == [1, 1, 2]
    assert not {"aten::contiguous", "aten::clone"} & {event.name for event in profile.events()}


@pytest.mark.opencl_cpu
def test_with_no_compiler_tensors_run_on_opencl(monkeypatch):
    monkeypatch.setattr(running, "has_compiler", lambda: False)
    monkeypatch.setattr(running, "kernel_for", running.kernel_for.__wrapped__)
    x = torch.randn(3, 7, 11).bfloat16()
    torch.testing.assert_close(ours.index_select(x, 1, ROWS), x[:, ROWS])
    with pytest.raises(IndexError, match="index 7"):
        ours.index_select(x, 1, ROWS + 5)
