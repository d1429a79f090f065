import pytest
import torch
import torch.nn.functional as functional

import opsmith.torch as ours
from opsmith.torch import running

INDEX = torch.tensor([[[0, 2], [1, 1]], [[2, 2], [0, 1]]])
# Ours, PyTorch's, the shapes of the float inputs, and a call that suits both.
CALLS = {
    "gather": (ours.gather, torch.gather, [(2, 3, 4)], lambda f, x: f(x, -2, INDEX)),
    "scatter_add": (
        ours.scatter_add,
        torch.scatter_add,
        [(2, 3, 4), (2, 2, 2)],
        lambda f, x, y: f(x, 1, INDEX, y),
    ),
    "index_add": (
        ours.index_add,
        torch.index_add,
        [(2, 3), (2, 4)],
        lambda f, x, y: f(x, 1, INDEX[0].flatten(), y, alpha=2),
    ),
    "unfold": (ours.unfold, functional.unfold, [(1, 2, 5, 4)], lambda f, x: f(x, (3, 2), 1, 1, 2)),
    "fold": (ours.fold, functional.fold, [(1, 12, 9)], lambda f, x: f(x, (5, 4), (3, 2), 1, 1, 2)),
    "max_pool": (
        ours.max_pool,
        functional.max_pool2d,
        [(1, 2, 6, 5)],
        lambda f, x: f(x, 3, 2, 1, ceil_mode=True),
    ),
    "avg_pool": (
        ours.avg_pool,
        functional.avg_pool3d,
        [(1, 1, 3, 4, 4)],
        lambda f, x: f(x, 3, 2, 1, True, divisor_override=5),
    ),
    "adaptive_avg_pool": (
        ours.adaptive_avg_pool,
        functional.adaptive_avg_pool2d,
        [(2, 5, 3)],
        lambda f, x: f(x, (3, None)),
    ),
    "adaptive_max_pool": (
        ours.adaptive_max_pool,
        functional.adaptive_max_pool1d,
        [(2, 2, 7)],
        lambda f, x: f(x, 3),
    ),
}


@pytest.mark.parametrize("name", CALLS)
def test_values_gradients_and_tracing(name):
    function, theirs, shapes, call = CALLS[name]
    torch.manual_seed(0)
    inputs = [
        torch.randn(*shape, 2, dtype=torch.float64)[..., 0].requires_grad_() for shape in shapes
    ]
    torch.testing.assert_close(call(function, *inputs), call(theirs, *inputs))
    assert torch.autograd.gradcheck(lambda *given: call(function, *given), inputs)
    torch.compiler.reset()
    traced = torch.compile(
        lambda *given: call(function, *given), backend="aot_eager", fullgraph=True
    )
    torch.testing.assert_close(traced(*inputs), call(theirs, *inputs))


def test_opcheck():
    x, window = torch.randn(2, 3, 4, dtype=torch.float64, requires_grad=True), [2, 1, 0, 1]
    for name, arguments in {
        "gather": (x, 1, INDEX, True),
        "scatter_add": (x, 1, INDEX, INDEX.double().requires_grad_(), True),
        "unfold": (x, window),
        "fold": (x, [4], [3, 1, 1, 1]),
        "pool": (x, "max_pool", [2, 3, 3], window, "indices"),
        "pool_grad": (x.detach(), INDEX, "avg_pool", [2, 3, 5], window, ""),
    }.items():
        assert set(torch.library.opcheck(getattr(torch.ops.opsmith, name), arguments).values()) == {
            "SUCCESS"
        }


def test_channels_last_stays_so_and_a_new_batch_compiles_nothing():
    for batch in (2, 5):
        before = running.kernel_for.cache_info().misses
        x = torch.randn(batch, 9, 6, 6).bfloat16().to(memory_format=torch.channels_last)
        got = ours.max_pool(x, 2, return_indices=True)
        torch.testing.assert_close(
            got, functional.max_pool2d(x, 2, return_indices=True), check_stride=True
        )
    assert running.kernel_for.cache_info().misses == before


def test_deterministic_algorithms_are_followed(monkeypatch):
    seen = []
    monkeypatch.setattr(
        "opsmith.torch.indexing.run", lambda keys, *tensors: seen.append(keys["deterministic"])
    )
    for enabled in (True, False):
        torch.use_deterministic_algorithms(enabled)
        ours.index_add(torch.ones(2), 0, torch.tensor([0]), torch.ones(1))
    assert seen == [True, False]


def test_a_small_network_trains_to_the_same_losses():
    def losses(max_pool, avg_pool, gather):
        torch.manual_seed(0)
        first, second = torch.nn.Conv2d(1, 4, 3), torch.nn.Linear(16, 3)
        images, labels = torch.randn(8, 1, 12, 12), torch.randint(3, (8, 1))
        optimiser = torch.optim.SGD([*first.parameters(), *second.parameters()], lr=0.3)
        for _ in range(5):
            scores = second(avg_pool(max_pool(first(images), 3, 2, 1), 2).flatten(1))
            loss = -gather(scores.log_softmax(1), 1, labels).mean()
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            yield loss.item()

    got = list(losses(ours.max_pool, ours.adaptive_avg_pool, ours.gather))
    assert got == pytest.approx(
        list(losses(functional.max_pool2d, functional.adaptive_avg_pool2d, torch.gather)), rel=1e-5
    )
    assert got[-1] < got[0]
