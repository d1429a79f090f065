"""interpolate, grid_sample and segment_softmax, and PyTorch's own under `enabled()`."""

from functools import partial

import pytest
import torch
import torch.nn.functional as functional
from torch.autograd import gradcheck, gradgradcheck

import opsmith.torch as ours
from opsmith.ops.resize.in_torch import FORMS
from opsmith.torch.overrides import ON_CUDA
from test_torch_enabled import assert_same_step

OFFSETS = torch.tensor([1, 3, 3, 6])


def floats(*shape):
    return torch.randn(shape, dtype=torch.float64, requires_grad=True)


@pytest.mark.usefixtures("at_any_size")
@pytest.mark.parametrize(
    "form",
    [
        x if x.dims == 2 and not x.antialias else pytest.param(x, marks=pytest.mark.slow)
        for x in FORMS
    ],
    ids=lambda form: form.name,
)
def test_a_channels_last_resize_has_pytorchs_values_and_strides(form):
    x = floats(2, *[5] * form.dims, 3).movedim(-1, 1)
    resize = partial(functional.interpolate, x, 8, mode=form.mode, antialias=form.antialias)
    assert_same_step(resize, [x], {form.name, f"{form.name}_backward"})


def test_large_calls_are_served_and_small_ones_are_not():
    x, grid = floats(2, 8, 64, 64), floats(2, 128, 128, 2)

    def warp(x, grid):
        doubled = functional.interpolate(x, scale_factor=2, mode="bilinear")
        return functional.grid_sample(doubled, grid, align_corners=True)

    names = "upsample_bilinear2d", "grid_sampler_2d"
    assert_same_step(partial(warp, x, grid), [x, grid], {*names, *(f"{x}_backward" for x in names)})
    with ours.enabled() as usage:
        warp(x[:1, :1, :4, :4], grid[:1, :4, :4]).sum().backward()
    assert not usage.calls


@pytest.mark.usefixtures("at_any_size")
def test_where_pytorch_rounds_a_coordinate_its_pick_is_kept():
    x = torch.arange(26.0).view(1, 1, 26)
    wanted = functional.interpolate(x, 22)
    assert wanted.ravel().tolist() != [n * 26 // 22 for n in range(22)]
    with ours.enabled():
        assert functional.interpolate(x, 22).equal(wanted)
    assert ours.interpolate(x, 22).equal(wanted)


def test_the_gradients_that_cuda_adds_atomically_are_offered():
    atomic = {f"{x.name}_backward" for x in FORMS if x.interpolates}
    atomic |= {"grid_sampler_2d_backward", "grid_sampler_3d_backward"}
    assert atomic < ON_CUDA.keys()
    x, grid, grad = floats(1, 2, 4, 4), floats(1, 3, 3, 2), floats(1, 2, 3, 3)
    wanted = torch.autograd.grad(
        functional.grid_sample(x, grid, align_corners=True), (x, grid), grad
    )
    job = ON_CUDA["cudnn_grid_sampler_backward"](x, grid, grad)
    torch.testing.assert_close(job(x, grid, grad), wanted)


def test_grid_sample_by_its_grid():
    torch.manual_seed(0)
    inputs = floats(2, 2, 3, 4), floats(2, 2, 3, 2)
    sample = partial(ours.grid_sample, align_corners=True)
    assert gradcheck(sample, inputs, check_batched_grad=True)
    with pytest.raises(NotImplementedError, match="by its grid"):
        torch.func.jvp(sample, inputs, inputs)


def test_segment_softmax():
    data = floats(7, 2, 2)
    wanted = torch.cat([data[:1] * 0, data[1:3].softmax(0), data[3:6].softmax(0), data[6:] * 0])
    softmax = partial(ours.segment_softmax, offsets=OFFSETS)
    torch.testing.assert_close(softmax(data), wanted)
    assert gradcheck(softmax, data, check_forward_ad=True, check_batched_grad=True)
    assert gradgradcheck(softmax, data)
    compiled = torch.compile(softmax, backend="aot_eager", fullgraph=True)
    torch.testing.assert_close(compiled(data), wanted)
    with pytest.raises(IndexError, match="offsets must not decrease, and must lie from 0 to 5"):
        softmax(data[:5])
    with pytest.raises(RuntimeError, match="offsets must be a list"):
        ours.segment_softmax(data, OFFSETS.float())
