"""A warm call of `opsmith.torch` goes round the dispatcher only where nobody could tell."""

import inspect
import pickle

import pytest
import torch
from torch.autograd import forward_ad
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

import opsmith.torch as ours
from opsmith.torch import indexing

DATA, INDEX = torch.arange(12.0).view(3, 4), torch.tensor([[0, 2], [1, 1], [3, 0]])
WANTED = DATA.gather(1, INDEX)


@pytest.fixture(autouse=True)
def _warm():
    ours.gather(DATA, 1, INDEX)


def test_a_warm_call_is_not_checked_again_and_follows_its_tensors(monkeypatch):
    rows, trained = INDEX.clamp(max=2), DATA.clone().requires_grad_()
    ours.embedding(rows, DATA), ours.gather(trained, 1, INDEX)
    monkeypatch.delattr(indexing, "_axis")
    assert torch.equal(ours.gather(-DATA, 1, 3 - INDEX), -DATA.gather(1, 3 - INDEX))
    assert torch.equal(ours.embedding(2 - rows, -DATA), -DATA[2 - rows])
    other = DATA.clone().requires_grad_()
    ours.gather(other, 1, INDEX).sum().backward()
    assert other.grad.tolist() == [[1, 0, 1, 0], [0, 2, 0, 0], [1, 0, 0, 1]]
    with pytest.raises(IndexError, match="index 4"):
        ours.gather(DATA, 1, INDEX + 1)


def test_a_tensor_that_was_given_twice_may_next_be_two():
    index = torch.tensor([1, 1, 0, 2])
    data = DATA[0]
    ours.scatter_add(data, 0, index, data)
    assert ours.scatter_add(data, 0, index, DATA[1]).tolist() == [6, 10, 9, 3]


def test_work_around_the_op_is_done_every_time():
    rows, image = torch.tensor([0, 0, 1]), DATA[None]
    for _ in range(2):
        assert torch.equal(
            ours.index_add(DATA, 0, rows, -DATA, alpha=2), DATA.index_add(0, rows, -DATA, alpha=2)
        )
        assert ours.avg_pool2d(image, 2, divisor_override=-1).tolist() == [[[-10, -18]]]


def test_an_equal_value_of_another_type_is_refused():
    ours.max_pool2d(DATA[None], (2, 2))
    with pytest.raises(TypeError):
        ours.max_pool2d(DATA[None], (2.0, 2))
    with pytest.raises(TypeError):
        ours.gather(DATA, 1.0, INDEX)


def test_what_memory_does_not_show_still_counts():
    assert torch.equal(ours.gather(torch._neg_view(DATA), 1, INDEX), -WANTED)
    with forward_ad.dual_level():
        got = ours.gather(forward_ad.make_dual(DATA, -DATA), 1, INDEX)
        assert torch.equal(forward_ad.unpack_dual(got).tangent, -WANTED)
    trained = DATA.clone().requires_grad_()
    assert ours.gather(trained, 1, INDEX).requires_grad
    for without_autograd in (torch.no_grad, torch._C._AutoDispatchBelowAutograd):
        with without_autograd():
            assert not ours.gather(trained, 1, INDEX).requires_grad


def test_autocast_is_followed_after_a_call_without_it():
    video = torch.ones(1, 1, 2, 2, 2, dtype=torch.bfloat16)
    assert ours.max_pool3d(video, 2).dtype == torch.bfloat16
    with torch.autocast("cpu"):
        assert ours.max_pool3d(video, 2).dtype == torch.float32


def test_modes_and_the_profiler_see_the_op():
    seen = []

    def note(self, function, types, arguments=(), options=None):
        seen.append(str(function))
        return function(*arguments, **options or {})

    for base, hook in ((TorchDispatchMode, "dispatch"), (TorchFunctionMode, "function")):
        with type("Noting", (base,), {f"__torch_{hook}__": note})():
            ours.gather(DATA, 1, INDEX)
    assert seen.count("opsmith.take.default") == 2
    with torch.profiler.profile() as profile:
        ours.gather(DATA, 1, INDEX)
    assert "opsmith::take" in {event.name for event in profile.events()}


def test_each_function_compiles_apart_from_the_others():
    torch.compiler.reset()
    with torch._dynamo.config.patch(recompile_limit=1):
        for function, index in ((ours.gather, INDEX), (ours.index_select, INDEX[0])):
            compiled = torch.compile(function, backend="eager", fullgraph=True)
            assert torch.equal(compiled(DATA, 1, index), function(DATA, 1, index))


def test_the_functions_keep_their_names_and_signatures():
    for function in (ours.gather, ours.max_pool2d):
        assert pickle.loads(pickle.dumps(function)) is function
        assert next(iter(inspect.signature(function).parameters)) == "input"
