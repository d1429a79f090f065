"""PyTorch's own samples and error inputs, on our functions and on its own under `enabled()`."""

import json
import random
import warnings
from contextlib import nullcontext
from functools import partial

import pytest
import torch
import torch.nn.functional as functional
from torch.utils._pytree import tree_leaves, tree_map_only

import opsmith.torch as ours
from harness import compiled
from opsmith.torch import running

pytestmark = [
    pytest.mark.filterwarnings("ignore::UserWarning"),
    pytest.mark.usefixtures("at_any_size"),
]

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    from torch.testing._internal.common_methods_invocations import op_db

# Importing them forbids setting flags such as torch.backends.cudnn.enabled.
vars(torch.backends.m)["__allow_nonbracketed_mutation_flag"] = True


def own_name(info):
    return info.name.removeprefix("nn.functional.").lstrip("_")


def is_offered(info):
    is_method = info.name == "unfold"  # Tensor.unfold is another op
    return own_name(info) in ours.__all__ and not is_method


OFFERED = [pytest.param(info, id=info.full_name) for info in op_db if is_offered(info)]
DTYPES = [torch.float32, torch.bfloat16, torch.int64]


def function_of(info, way):
    """Our function with the sample's arguments, which for these two come in another order."""
    if way == "enabled":
        return info.op
    function = getattr(ours, own_name(info))
    if "embedding" in info.name:
        return lambda weight, index, **options: function(index, weight, **options)
    return function


def outcome(function, sample, trains):
    """The results, and the gradients of a fixed random sum of them."""

    def fresh(x):
        alike = torch.empty_strided(x.shape, x.stride(), dtype=x.dtype)
        alike = (
            x.detach() if 0 in x.stride() or not x.is_floating_point() else alike.copy_(x.detach())
        )
        return alike.requires_grad_(trains and x.is_floating_point())

    arguments, options = tree_map_only(
        torch.Tensor, fresh, ((sample.input, *sample.args), sample.kwargs)
    )
    results = tree_leaves(function(*arguments, **options))
    leaves = [x for x in tree_leaves((arguments, options)) if getattr(x, "requires_grad", False)]
    if not (leaves and results[0].requires_grad):
        return results
    seeds = torch.randint(1, 4, results[0].shape, generator=torch.Generator().manual_seed(0))
    grads = torch.autograd.grad(results[0], leaves, seeds.to(results[0].dtype), allow_unused=True)
    return [*results, *(grad if grad is None else grad.to_dense() for grad in grads)]


def widened(sample):
    return sample.transform(lambda x: x.float() if getattr(x, "dtype", 0) == torch.bfloat16 else x)


def assert_alike(info, way, sample, dtype):
    trains = dtype.is_floating_point and sample.kwargs.get("max_norm") is None
    trains &= "reduce" not in sample.kwargs or info.name != "scatter"
    wanted = outcome(info.op, sample, trains)
    with ours.enabled() if way == "enabled" else nullcontext():
        got = outcome(function_of(info, way), sample, trains)
    # PyTorch rounds some half sums at every step, so its float32 result may be the nearer.
    exact = outcome(info.op, widened(sample), trains) if dtype == torch.bfloat16 else wanted
    for own, theirs, nearer in zip(got, wanted, exact, strict=True):
        if theirs is None:
            assert own is None
            continue
        assert (own.dtype, own.shape) == (theirs.dtype, theirs.shape)
        if way == "enabled":
            assert own.squeeze().stride() == theirs.squeeze().stride() or own.numel() == 0
        if dtype == torch.bfloat16:
            own_is_nearer = torch.isclose(own.double(), nearer.double(), 1.6e-2, 1e-5)
            theirs = torch.where(own_is_nearer, own, theirs)
        if own_name(info) == "grid_sample" and dtype == torch.float32:
            # Its slopes are differences of large terms, so both sides err by the largest's digits.
            theirs = torch.where((own - theirs).abs() <= 1.3e-6 * theirs.abs().max(), own, theirs)
        torch.testing.assert_close(
            own, theirs, equal_nan=True, msg=lambda x: f"{x}\n{way}: {sample.summary()}"
        )


def check_samples(info, dtype, count, ways=("function", "enabled")):
    if dtype not in info.supported_dtypes("cpu"):
        pytest.skip("PyTorch does not take it")
    samples = list(info.sample_inputs("cpu", dtype))
    assert samples
    for sample in random.Random(info.full_name).sample(samples, min(count, len(samples))):
        for way in ways:
            assert_alike(info, way, sample, dtype)
            if "max_norm" not in sample.kwargs:
                assert_alike(info, way, sample.noncontiguous(), dtype)


@pytest.mark.parametrize("info", OFFERED)
def test_a_few_samples(info):
    supported = [dtype for dtype in DTYPES if dtype in info.supported_dtypes("cpu")]
    check_samples(info, random.Random(info.full_name).choice(supported), 2)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("info", OFFERED)
def test_all_samples(info, dtype):
    check_samples(info, dtype, 10**6)


@pytest.mark.slow
@pytest.mark.parametrize(
    "info", [x for x in OFFERED if own_name(x.values[0]) in ("interpolate", "grid_sample")]
)
def test_sampling_on_every_target(info, target, monkeypatch):
    def kernel_for(keys, device):
        kernel = compiled(json.loads(keys) | {"index_width": 32}, target)
        on_host_arrays = partial(kernel)  # which hides the way in for a device's addresses
        on_host_arrays.plan = kernel.plan
        return on_host_arrays

    monkeypatch.setattr(running, "kernel_for", kernel_for)
    monkeypatch.setattr(running.Jobs, "get", lambda *given: None)
    monkeypatch.setattr(running.Jobs, "keep", lambda jobs, key, job: job)
    for sample in info.sample_inputs("cpu", torch.float32):
        assert_alike(info, "function", sample, torch.float32)


@pytest.mark.parametrize(
    "info", [x for x in op_db if x.name in ("__getitem__", "index_put")], ids=lambda x: x.name
)
def test_brackets_under_enabled(info):
    for sample in info.sample_inputs("cpu", torch.float32):
        assert_alike(info, "enabled", sample, torch.float32)


@pytest.mark.parametrize("way", ["function", "enabled"])
@pytest.mark.parametrize("info", [x for x in OFFERED if x.values[0].error_inputs_func])
def test_error_inputs(info, way):
    for error in info.error_inputs("cpu"):
        sample = error.sample_input
        context = ours.enabled() if way == "enabled" else nullcontext()
        with context, pytest.raises(error.error_type, match=error.error_regex):
            function_of(info, way)(sample.input, *sample.args, **sample.kwargs)


def test_every_function_is_among_them():
    names = {own_name(param.values[0]) for param in OFFERED}
    has_own = (name for name in ours.__all__ if hasattr(functional, name) or hasattr(torch, name))
    assert set(has_own) - names == {"fold"}
