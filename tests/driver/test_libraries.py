"""Real PyTorch, CuPy and JAX arrays. Their runtimes need a real GPU."""

import numpy as np
import pytest

import opsmith
from opsmith.devices import cuda

pytestmark = pytest.mark.skipif(cuda.is_stand_in(), reason="it needs a real GPU")

GATHER = {"op": "gather", "rank": 2, "dtype": "float32"}
ROWS = [3, 0, 1]
SIDE = 4096  # a product of this size takes long enough for a kernel to overtake it


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    return torch


@pytest.fixture
def ours(torch):
    return pytest.importorskip("opsmith.torch")


def test_tensors_follow_pytorchs_stream(torch):
    kernel = opsmith.compile(GATHER, "cuda")
    with torch.cuda.stream(torch.cuda.Stream()):
        ones, rows = torch.ones(SIDE, SIDE, device="cuda"), torch.tensor(ROWS, device="cuda")
        got = kernel(ones @ ones, rows, check=False)
        assert (got == SIDE).all()


@pytest.fixture
def training(torch, ours):
    """A step through Opsmith, the same through PyTorch, and the tensors that they read."""
    x = torch.randn(2, 3, 32, 32, device="cuda", requires_grad=True)
    index = torch.randint(16, (2, 3, 16, 5), device="cuda")

    def step(max_pool, gather):
        picked = gather(max_pool(x, 3, 2, 1), 3, index)
        return picked.detach(), *torch.autograd.grad(picked.square().sum(), x)

    theirs = torch.nn.functional.max_pool2d, torch.gather
    return lambda: step(ours.max_pool, ours.gather), lambda: step(*theirs), x, index


def test_pytorchs_calls_do_not_block_the_host(torch, training):
    step, their_step, *_ = training
    step()
    torch.cuda._sleep(2_000_000_000)  # cycles, so about a second
    got = step()
    assert not torch.cuda.current_stream().query()
    torch.testing.assert_close(got, their_step())


def test_pytorchs_calls_are_captured(torch, ours, training):
    step, their_step, x, index = training
    graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):  # the warm-up that PyTorch asks for
        step()
    torch.cuda.current_stream().wait_stream(side)
    with torch.cuda.graph(graph):
        got = step()
    x.detach().normal_()
    graph.replay()
    torch.testing.assert_close(got, their_step())
    index[0, 0, 0, 0] = 99
    graph.replay()
    with pytest.raises(IndexError, match="earlier call"):
        ours.check_indices()


def test_a_known_call_is_planned_again_for_tensors_that_are_not_aligned(torch, ours):
    kernel, rows = opsmith.compile(GATHER, "cuda"), torch.tensor(ROWS, device="cuda")
    memory = torch.randn(4 * 8 + 1, device="cuda")
    for start in (0, 1, 0):
        data = memory[start : start + 32].view(4, 8)
        assert torch.equal(kernel(data, rows), data[rows])
        assert torch.equal(ours.index_select(data, 0, rows), data[rows])


def test_cupy_arrays_on_their_own_stream():
    cupy, kernel = pytest.importorskip("cupy"), opsmith.compile(GATHER, "cuda")
    with cupy.cuda.Stream(non_blocking=True):
        ones, out = cupy.ones((SIDE, SIDE), "float32"), cupy.zeros((3, SIDE), "float32")
        kernel(ones @ ones, cupy.array(ROWS), out=out, check=False)
        assert (out == SIDE).all()


def test_cupy_captures_a_call():
    cupy, kernel = pytest.importorskip("cupy"), opsmith.compile(GATHER, "cuda")
    with cupy.cuda.Stream(non_blocking=True) as stream:
        data, rows = cupy.arange(8, dtype="float32").reshape(4, 2), cupy.array(ROWS)
        out = cupy.zeros((3, 2), "float32")
        stream.begin_capture()
        kernel(data, rows, out=out, stream=stream)
        stream.end_capture().launch()
        assert out[:, 0].tolist() == [6, 0, 2]


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_jax_arrays_that_are_unfinished_and_then_dropped(dtype):
    jax = pytest.importorskip("jax")
    if jax.default_backend() != "gpu":
        pytest.skip("this JAX has no CUDA")
    kernel = opsmith.compile(GATHER | {"dtype": dtype}, "cuda")
    ones, rows = jax.numpy.ones((SIDE, SIDE), dtype), kernel.to_device(np.array(ROWS))
    for scale in (1, 2, 4):
        got = kernel((ones * scale) @ ones, rows, check=False)
        jax.numpy.zeros_like(ones)  # which may take the memory of the dropped product
        assert (got.get() == SIDE * scale).all()


@pytest.mark.parametrize("name", ["adaptive_avg_pool2d", "adaptive_max_pool2d", "avg_pool3d"])
def test_enabled_makes_pool_gradients_deterministic(torch, ours, name):
    pool, x = getattr(torch.nn.functional, name), torch.randn(2, 3, 8, 7, requires_grad=True)
    (wanted,) = torch.autograd.grad(pool(x, 3).square().sum(), x)
    torch.use_deterministic_algorithms(True)
    try:
        with ours.enabled() as usage:
            (got,) = torch.autograd.grad(pool(x.cuda(), 3).square().sum(), x)
    finally:
        torch.use_deterministic_algorithms(False)
    torch.testing.assert_close(got, wanted)
    assert usage.calls.total() == 1


def test_scatters_and_bags_match_those_on_the_cpu(torch, ours):
    def step(device):
        x = torch.arange(24.0, device=device).view(6, 4).requires_grad_()
        rows, starts = (torch.tensor(x, device=device) for x in ([5, 0, 0, 2, 1, 5], [0, 4]))
        largest = ours.scatter_reduce(-x, 0, rows[:, None].expand(6, 4), x, "amax")
        out = ours.embedding_bag(rows, largest, starts)
        return out, *torch.autograd.grad(out.square().sum(), x)

    torch.testing.assert_close(step("cuda"), step("cpu"), check_device=False)
