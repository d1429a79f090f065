"""fold, unfold and the pools."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from opsmith.torch.running import custom_op, run

Sizes = int | Sequence[int]

# The custom ops take a window as one list: the taps, strides, pads and dilations of each axis.
_WINDOW_KEYS = ("kernel_shape", "strides", "pads", "dilations")


def _window(count: int, *arguments: Sizes) -> list[int]:
    lists = [[item] if isinstance(item, int) else list(item) for item in arguments]
    if any(len(values) not in (1, count) for values in lists):
        raise ValueError(f"the window's arguments must each be one number or {count}")
    return [value for values in lists for value in (values * count)[:count]]


def _window_keys(window: Sequence[int]) -> dict[str, Any]:
    count = len(window) // 4
    return {key: list(window[n * count : (n + 1) * count]) for n, key in enumerate(_WINDOW_KEYS)}


def _window_counts(sizes: Sequence[int], window: Sequence[int], ceil_mode: bool) -> list[int]:
    counts = []
    for size, taps, stride, pad, dilation in zip(
        sizes, *_window_keys(window).values(), strict=True
    ):
        count = (
            size + 2 * pad - (taps - 1) * dilation - 1 + (stride - 1) * ceil_mode
        ) // stride + 1
        counts.append(count - 1 if ceil_mode and (count - 1) * stride >= size + pad else count)
    return counts


def _spatial_count(input: Tensor, *arguments: object) -> int:
    lengths = [len(item) for item in arguments if isinstance(item, tuple | list)]
    return max(lengths, default=0) or int(input.ndim) - 2


def _columns_for(image: Tensor, window: list[int]) -> Tensor:
    taps = math.prod(window[: len(window) // 4])
    count = math.prod(max(n, 0) for n in _window_counts(image.shape[2:], window, False))
    return image.new_empty(image.shape[0], image.shape[1] * taps, count)


def _image_for(columns: Tensor, size: list[int], window: list[int]) -> Tensor:
    return columns.new_empty(
        columns.shape[0], columns.shape[1] // math.prod(window[: len(size)]), *size
    )


@custom_op(fake=_columns_for)
def _unfold(image: Tensor, window: list[int]) -> Tensor:
    out = _columns_for(image, window)
    run({"op": "im2col", "rank": image.ndim, **_window_keys(window)}, [image], out)
    return out


@custom_op(fake=_image_for)
def _fold(columns: Tensor, size: list[int], window: list[int]) -> Tensor:
    out = _image_for(columns, size, window)
    run({"op": "col2im", "rank": out.ndim, **_window_keys(window)}, [columns], out)
    return out


def _remember_window(ctx: Any, inputs: Sequence[Any], output: Tensor) -> None:
    ctx.size, ctx.window = list(inputs[0].shape[2:]), inputs[-1]


_unfold.register_autograd(
    lambda ctx, grad: (_fold(grad, ctx.size, ctx.window), None), setup_context=_remember_window
)
_fold.register_autograd(
    lambda ctx, grad: (_unfold(grad, ctx.window), None, None), setup_context=_remember_window
)


def unfold(
    input: Tensor, kernel_size: Sizes, dilation: Sizes = 1, padding: Sizes = 0, stride: Sizes = 1
) -> Tensor:
    """As `torch.nn.functional.unfold`."""
    count = _spatial_count(input, kernel_size, dilation, padding, stride)
    window = _window(count, kernel_size, stride, padding, dilation)
    return _unfold(input, window) if input.ndim == count + 2 else _unfold(input[None], window)[0]


def fold(
    input: Tensor,
    output_size: Sizes,
    kernel_size: Sizes,
    dilation: Sizes = 1,
    padding: Sizes = 0,
    stride: Sizes = 1,
) -> Tensor:
    """As `torch.nn.functional.fold`. If every size is one number, there are two spatial dims."""
    sizes = (output_size, kernel_size, dilation, padding, stride)
    count = (
        _spatial_count(input, *sizes)
        if any(isinstance(item, tuple | list) for item in sizes)
        else 2
    )
    size, window = (
        _window(count, output_size),
        _window(count, kernel_size, stride, padding, dilation),
    )
    return _fold(input, size, window) if input.ndim == 3 else _fold(input[None], size, window)[0]


def _pool_keys(op: str, x: Tensor, window: list[int], options: str) -> dict[str, Any]:
    """`options` has the flags that are set, and "nhwc" for that layout. No window is adaptive."""
    keys: dict[str, Any] = {
        "op": op,
        "rank": x.ndim,
        "layout": "nhwc" if "nhwc" in options else "nchw",
    }
    keys |= (
        _window_keys(window) if window else {"output_shape": [f"o{n}" for n in range(x.ndim - 2)]}
    )
    return keys | {flag: True for flag in ("ceil_mode", "count_include_pad") if flag in options}


def _pooled_for(
    x: Tensor, op: str, shape: list[int], window: list[int], options: str
) -> tuple[Tensor, Tensor]:
    return x.new_empty(shape), x.new_empty(shape if "indices" in options else 0, dtype=torch.int64)


@custom_op(fake=_pooled_for)
def _pool(
    x: Tensor, op: str, shape: list[int], window: list[int], options: str
) -> tuple[Tensor, Tensor]:
    out, indices = _pooled_for(x, op, shape, window, options)
    keys = _pool_keys(op, x, window, options)
    if "indices" in options:
        run(keys | {"indices": "plane"}, [x], out, indices)
    else:
        run(keys, [x], out)
    return out, indices


@custom_op(fake=lambda grad, indices, op, shape, *rest: grad.new_empty(shape))
def _pool_grad(
    grad: Tensor, indices: Tensor, op: str, shape: list[int], window: list[int], options: str
) -> Tensor:
    out = grad.new_empty(shape)
    run(
        _pool_keys(f"{op}_grad", grad, window, options),
        [grad, indices][: 1 + (op == "max_pool")],
        out,
    )
    return out


def _remember_pool(ctx: Any, inputs: Sequence[Any], output: Sequence[Tensor]) -> None:
    x, op, _, window, options = inputs
    ctx.arguments = op, list(x.shape), window, options
    ctx.save_for_backward(output[1])


_pool.register_autograd(
    lambda ctx, grad, _: (_pool_grad(grad, *ctx.saved_tensors, *ctx.arguments), *[None] * 4),
    setup_context=_remember_pool,
)


def _any_pool(
    op: str, input: Tensor, sizes: Sequence[int], window: list[int], **flags: bool
) -> tuple[Tensor, Tensor]:
    batched = input.ndim == len(sizes) + 2
    x = input if batched else input[None]
    nhwc = not x.is_contiguous() and x.movedim(1, -1).is_contiguous()
    if op == "max_pool" and x.requires_grad and torch.is_grad_enabled():
        flags["indices"] = True
    options = " ".join([name for name, is_set in {**flags, "nhwc": nhwc}.items() if is_set])
    shape = [x.shape[0], *sizes, x.shape[1]] if nhwc else [*x.shape[:2], *sizes]
    out, indices = _pool(x.movedim(1, -1) if nhwc else x, op, shape, window, options)

    def restored(tensor: Tensor) -> Tensor:
        tensor = tensor.movedim(-1, 1) if nhwc else tensor
        return tensor if batched else tensor[0]

    return restored(out), restored(indices) if flags.get("indices") else indices


def _sliding(
    op: str, input: Tensor, arguments: Sequence[Any], **flags: bool
) -> tuple[Tensor, Tensor]:
    taps, stride, *rest = arguments
    count = _spatial_count(input, *arguments)
    window = _window(count, taps, stride or taps, *rest)
    sizes = [max(n, 0) for n in _window_counts(input.shape[-count:], window, flags["ceil_mode"])]
    return _any_pool(op, input, sizes, window, **flags)


def _adaptive(op: str, input: Tensor, output_size: Any, **flags: bool) -> tuple[Tensor, Tensor]:
    count = _spatial_count(input, output_size)
    wanted = output_size if isinstance(output_size, tuple | list) else [output_size] * count
    sizes = [
        own if size is None else size
        for size, own in zip(wanted, input.shape[-count:], strict=True)
    ]
    return _any_pool(op, input, sizes, [], **flags)


def max_pool(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    """As `torch.nn.functional.max_pool2d`."""
    arguments = (kernel_size, stride, padding, dilation)
    both = _sliding("max_pool", input, arguments, ceil_mode=ceil_mode, indices=return_indices)
    return both if return_indices else both[0]


def avg_pool(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """As `torch.nn.functional.avg_pool2d`."""
    arguments = (kernel_size, stride, padding, 1)
    counts_pads = count_include_pad or divisor_override is not None
    out, _ = _sliding(
        "avg_pool", input, arguments, ceil_mode=ceil_mode, count_include_pad=counts_pads
    )
    if divisor_override is None:
        return out
    # Undo each window's own divisor, which is smaller where ceil_mode overhangs the pads.
    count, divisors = _spatial_count(input, *arguments), out.new_ones(())
    window = _window_keys(_window(count, kernel_size, stride or kernel_size, padding, 1))
    for size, windows, taps, step, pad, _ in zip(
        input.shape[-count:], out.shape[-count:], *window.values(), strict=True
    ):
        starts = torch.arange(windows, device=out.device) * step
        divisors = divisors[..., None] * (size + 2 * pad - starts).clamp(max=taps)
    return out * (divisors / divisor_override)


def adaptive_avg_pool(input: Tensor, output_size: Any) -> Tensor:
    """As `torch.nn.functional.adaptive_avg_pool2d`."""
    return _adaptive("avg_pool", input, output_size)[0]


def adaptive_max_pool(
    input: Tensor, output_size: Any, return_indices: bool = False
) -> Tensor | tuple[Tensor, Tensor]:
    """As `torch.nn.functional.adaptive_max_pool2d`."""
    both = _adaptive("max_pool", input, output_size, indices=return_indices)
    return both if return_indices else both[0]
