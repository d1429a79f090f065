"""Unchanged PyTorch programs under `enabled()`."""

import threading
import warnings
from contextlib import suppress
from functools import partial
from unittest import mock

import pytest
import torch
import torch.nn.functional as functional

import opsmith.torch as ours
from opsmith.torch.overrides import ON_CPU

# Importing it replaces these two with versions that refuse scalars, which other tests must not get.
KEPT = {"index_select": torch.index_select, "select": torch.select}
with warnings.catch_warnings(action="ignore"), mock.patch.multiple(torch, **KEPT):
    from torch_geometric import nn as geometric

LARGE = torch.randn(2**19), 0, torch.arange(2**19).flip(0)


def assert_same_step(function, trained, served, **tolerances):
    def step():
        out = function()
        seeds = torch.arange(out.numel()).view(out.shape).remainder(3).to(out.dtype)
        return out, *torch.autograd.grad(out, trained, seeds)

    wanted = step()
    with ours.enabled() as usage:
        got = step()
    torch.testing.assert_close(got, wanted, check_stride=True, equal_nan=True, **tolerances)
    assert served <= usage.calls.keys()


@pytest.mark.parametrize(
    ("layer", "served"),
    [
        (geometric.GCNConv, {"index_add_", "scatter_add_"}),
        (geometric.SAGEConv, {"index_add_", "scatter_add_"}),
        (partial(geometric.SAGEConv, aggr="max"), {"index_add_", "scatter_reduce_"}),
        (partial(geometric.GATConv, heads=2), {"index_add_", "scatter_add_"}),
    ],
    ids=["GCN", "SAGE mean", "SAGE max", "GAT"],
)
def test_graph_layers(layer, served):
    torch.manual_seed(0)
    model, edges = layer(32, 32).double(), torch.randint(2000, (2, 20_000))
    x = torch.randn(2000, 32).double().requires_grad_()
    assert_same_step(lambda: model(x, edges), [x, *model.parameters()], served)


@pytest.mark.usefixtures("at_any_size")
@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
@pytest.mark.parametrize("has_end", [False, True])
def test_bags(mode, has_end):
    table = torch.nn.EmbeddingBag(9, 5, mode=mode, include_last_offset=has_end)
    words, starts = torch.randint(9, (20,)), torch.tensor([0, 3, 3, 11, 20][: 4 + has_end])
    assert_same_step(lambda: table(words, starts), [table.weight], {"_embedding_bag_backward"})


@pytest.mark.usefixtures("at_any_size")
@pytest.mark.parametrize("reduce", ["sum", "mean", "max"])
def test_segments(reduce):
    x, lengths = torch.randn(9, 3, requires_grad=True), torch.tensor([2, 0, 7])
    function = partial(torch.segment_reduce, x, reduce, lengths=lengths)
    assert_same_step(function, [x], {"segment_reduce"})


@pytest.mark.usefixtures("at_any_size")
@pytest.mark.parametrize("name", ["max_pool", "avg_pool", "adaptive_max_pool", "adaptive_avg_pool"])
@pytest.mark.parametrize("count", [2, pytest.param(3, marks=pytest.mark.slow)])
def test_channels_last_results_have_pytorchs_strides(name, count):
    x = torch.randn(2, *[5] * count, 3).movedim(-1, 1).requires_grad_()
    assert_same_step(partial(getattr(functional, f"{name}{count}d"), x, 2), [x], set())


def test_pytorch_is_restored_even_by_an_error():
    def tables():
        return [torch._C._dispatch_dump(f"aten::{name}") for name in ON_CPU]

    before = tables()
    with pytest.raises(KeyError), ours.enabled() as usage:
        assert tables() != before
        raise KeyError
    torch.gather(*LARGE)
    assert (tables(), usage.calls) == (before, {})


def test_blocks_nest_and_serve_every_thread():
    outer = ours.enable()
    with ours.enabled() as inner:
        torch.gather(*LARGE)
    (worker := threading.Thread(target=torch.gather, args=LARGE)).start()
    worker.join()
    ours.disable()
    ours.disable()
    torch.gather(*LARGE)
    assert (outer.calls, inner.calls) == ({"gather": 2}, {"gather": 1})


def test_small_and_bad_calls_stay_with_pytorch():
    table, dim, rows = LARGE
    with ours.enabled() as usage:
        assert table.gather(dim, rows[:2]).equal(table[rows[:2]])
        with pytest.raises(RuntimeError, match="index -1 is out of bounds"):
            table.gather(dim, rows - 1)
        with pytest.raises(IndexError, match="Dimension out of range"):
            table.gather(2, rows)
    assert not usage.calls


@pytest.mark.parametrize("backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.slow)])
def test_under_torch_compile(backend):
    def step(x, index):
        return torch.zeros_like(x).scatter_add_(0, index, x.sin()).square()

    x, index = LARGE[0].clone().requires_grad_(), LARGE[2] // 2
    torch.compiler.reset()
    with ours.enabled():
        got = torch.compile(step, backend=backend, fullgraph=True)(x, index)
        got = got, *torch.autograd.grad(got.sum(), x)
    wanted = step(x, index)
    torch.testing.assert_close(got, (wanted, *torch.autograd.grad(wanted.sum(), x)))


def test_the_first_call_of_a_shape_is_served_as_the_second_is():
    table = torch.zeros(2, 128, dtype=torch.bfloat16, requires_grad=True)
    lengths = range(1024, 1124)
    with ours.enabled() as usage:
        for length in lengths:
            rows = functional.embedding(torch.zeros(length, dtype=torch.long), table)
            (grad,) = torch.autograd.grad(rows.sum(), table)
            assert grad[0, 0] == torch.tensor(length).bfloat16()  # PyTorch's own sum stops at 256
    assert usage.calls == {"embedding_dense_backward": len(lengths)}


def spread(index):
    return index[:, None].expand(-1, 32)


# Each adds to its first argument, and its in-place form has the same name with an underscore.
ADDITIONS = {
    "index_add": lambda f, x, i, ones, **out: f(x, 0, i, ones, **out),
    "index_reduce": lambda f, x, i, ones, **out: f(x, 0, i, ones * 1.001, "prod", **out),
    "scatter_add": lambda f, x, i, ones, **out: f(x, 0, spread(i), ones, **out),
    "scatter_reduce": lambda f, x, i, ones, **out: f(x, 0, spread(i).clone(), ones, "sum", **out),
}


@pytest.mark.filterwarnings("ignore:.*beta:UserWarning")
@pytest.mark.usefixtures("at_any_size")
@pytest.mark.parametrize("form", ["in place", "out", "out is the input"])
@pytest.mark.parametrize("name", ADDITIONS)
def test_a_refused_call_applies_no_update_twice(name, form):
    def refused(index):
        x = torch.ones(4, 32)
        out = torch.zeros(4, 32) if form == "out" else x
        function = getattr(torch.Tensor, f"{name}_") if form == "in place" else getattr(torch, name)
        options = {} if form == "in place" else {"out": out}
        with pytest.raises((IndexError, RuntimeError)) as caught:
            ADDITIONS[name](function, x, index, torch.ones(100, 32), **options)
        return out, (caught.type, str(caught.value).splitlines()[0])

    index = torch.zeros(100, dtype=torch.long)
    once = ADDITIONS[name](getattr(torch, name), torch.ones(4, 32), index[1:], torch.ones(99, 32))
    for place, bad in ((0, 4), (99, -1)):
        index = torch.zeros_like(index).index_fill_(0, torch.tensor(place), bad)
        _, wanted = refused(index)
        with ours.enabled():
            out, error = refused(index)
        assert error == wanted and (out <= once + 1e-4).all()


@pytest.mark.usefixtures("at_any_size")
@pytest.mark.parametrize("last", [0, 4], ids=["served", "refused"])
def test_autograd_learns_of_a_write(last):
    saved = torch.ones(4, 32)
    loss = (torch.ones(4, 32, requires_grad=True) * saved).sum()
    with ours.enabled(), suppress(IndexError, RuntimeError):
        saved.index_add_(0, torch.tensor([0, last]), torch.ones(2, 32))
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        loss.backward()


@pytest.mark.usefixtures("at_any_size")
def test_a_destination_that_overlaps_stays_with_pytorch():
    memory, index = torch.ones(8, 32).numpy(), torch.arange(4)
    with ours.enabled() as usage:
        with pytest.raises(RuntimeError, match="single memory location"):
            torch.ones(32).expand(4, 32).index_add_(0, index, torch.ones(4, 32))
        torch.from_numpy(memory[1:5]).index_add_(0, index, torch.from_numpy(memory[:4]))
    assert not usage.calls


def test_the_number_of_threads_changes_neither_route_nor_bits():
    index, updates = torch.randint(4, (2**16,)), torch.randn(2**16, 8)
    before, sums = torch.get_num_threads(), []
    with ours.enabled() as usage:
        for threads in (1, 3, before):
            torch.set_num_threads(threads)
            sums.append(torch.zeros(4, 8).index_add_(0, index, updates))
    assert usage.calls == {"index_add_": 3} and all(map(sums[0].equal, sums))


PICKS = torch.tensor([[0, -1, 2], [2, 2, -3]])


@pytest.mark.usefixtures("at_any_size")
@pytest.mark.parametrize(
    "index", [(PICKS,), (slice(None), PICKS[0].int())], ids=["rows", "columns"]
)
def test_brackets_and_their_gradient(index):
    x = torch.randn(4, 3, 2, dtype=torch.float64, requires_grad=True)
    assert_same_step(lambda: x[index], [x], {"index", "_index_put_impl_"})


@pytest.mark.usefixtures("at_any_size")
@pytest.mark.parametrize("accumulates", [False, True])
@pytest.mark.parametrize("shape", [(2, 3, 5), (5,), ()], ids=str)
def test_index_put_broadcasts_its_values(shape, accumulates):
    x, values = (torch.randn(n, dtype=torch.float64, requires_grad=True) for n in ((4, 5), shape))
    put = partial(x.index_put, (PICKS,), values, accumulates)
    assert_same_step(put, [x, values], {"_index_put_impl_"})


@pytest.mark.usefixtures("at_any_size")
def test_masks_pairs_and_bad_indices_in_brackets_are_pytorchs():
    x = torch.zeros(4, 3)
    with ours.enabled() as usage:
        assert x[x[:, 0] == 0].shape == (4, 3) and x[PICKS, PICKS].shape == (2, 3)
        with pytest.raises(IndexError, match="index 4 is out of bounds for dimension 0"):
            x[PICKS + 2]
        with pytest.raises(IndexError, match="index 4 is out of bounds for dimension 0"):
            x.index_put_((torch.tensor([1, 4]),), torch.ones(3), True)
    assert not usage.calls and x.max() <= 1


@pytest.mark.usefixtures("at_any_size")
def test_a_scatter_of_each_constant_writes_that_constant():
    x, index = torch.ones(4, 32), spread(torch.tensor([3, 0, 3]))
    values = 0, 0.0, -0.0, 2.5, True, torch.nan
    wanted = [x.scatter(0, index, value) for value in values]
    with ours.enabled() as usage:
        got = [x.scatter(0, index, value) for value in values]
        assert x.clone().scatter_(0, index, 2.5).equal(wanted[3])
        with pytest.raises(RuntimeError, match="overflow"):
            x.to(torch.uint8).scatter(0, index, 300)
    assert torch.stack(got).view(torch.int32).equal(torch.stack(wanted).view(torch.int32))
    assert usage.calls == {"scatter": len(values), "scatter_": 1}
