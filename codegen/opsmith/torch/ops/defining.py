"""Registering an op with its derivatives.

`torch.library.register_autograd` has no forward mode and does not work under `torch.func`, so each
op has an autograd kernel of its own.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd.forward_ad import _set_fwd_grad_enabled
from torch.autograd.function import _SingleLevelFunction

from opsmith.torch.exiting import lasting_library
from opsmith.torch.running import Result, Run, hide_from_dynamo
from opsmith.torch.shortcuts import direct

LIBRARY = lasting_library("opsmith")
_AFTER_AUTOGRAD = torch._C._after_autograd_keyset
_PLAIN = (torch._C.DispatchKey.CPU, torch._C.DispatchKey.CUDA)

Call = SimpleNamespace  # the arguments by name, with `shapes` by name and, if saved, the `output`
Tensors = dict[str, Any]  # by the names of arguments


class Op:
    """The defaults suit an op that is linear in its first argument, and batches by a loop."""

    schema: ClassVar[str]
    saves: ClassVar[tuple[str, ...]] = ()  # the tensors that the derivatives read
    run: ClassVar[Run]

    def __init__(self) -> None:
        name = LIBRARY.define(self.schema, tags=(torch.Tag.pt2_compliant_tag,))
        self.op = getattr(torch.ops.opsmith, name).default
        self.names = [argument.name for argument in self.op._schema.arguments]

    def fake(self, *arguments: Any) -> Any:
        raise NotImplementedError

    def backward(self, call: Call, grad: Tensor) -> Tensors:
        """`call.needs` has the names that need one."""
        raise NotImplementedError

    def jvp(self, call: Call, tangents: Tensors) -> Tensor:
        """Only arguments that have a tangent are in `tangents`."""
        first, *rest = self.names
        return self.op(tangents[first], *(getattr(call, name) for name in rest))

    def stand_in(self, *arguments: Any) -> Any:
        """The same result by way of other ops, if this one has no derivatives of its own."""
        return None

    def vmap(self, size: int, dims: Sequence[int | None], *arguments: Any) -> Any:
        """The result, with the batch first."""
        pairs = list(zip(arguments, dims, strict=True))
        each = [
            self.op(*(x if d is None else x.select(d, n) for x, d in pairs)) for n in range(size)
        ]
        if self.op._schema.returns[1:]:
            return tuple(map(torch.stack, zip(*each, strict=True)))
        return torch.stack(each)


def batch_first(tensor: Tensor, dim: int | None, size: int) -> Tensor:
    return tensor.expand(size, *tensor.shape) if dim is None else tensor.movedim(dim, 0)


def empty(like: Tensor, result: Result) -> Tensor:
    return like.new_empty_strided(result.shape, result.strides, dtype=result.dtype)


def register(kind: type[Op]) -> Run:
    rules, run = kind(), kind.run
    op, name, function = rules.op, rules.op._opname, _function_for(rules)

    def vmap(info: Any, dims: Sequence[int | None], *arguments: Any) -> Any:
        dims = [dim if isinstance(dim, int) else None for dim in dims]
        result = rules.vmap(info.batch_size, dims, *arguments)
        return result, (0,) * len(result) if isinstance(result, tuple) else 0

    @hide_from_dynamo
    def on_tensors(*arguments: Any) -> Any:
        return run(*arguments)

    def below_autograd(keyset: Any, *arguments: Any) -> Any:
        keyset &= _AFTER_AUTOGRAD
        if (keyset & torch._C._after_ADInplaceOrView_keyset).highestPriorityTypeId() in _PLAIN:
            return run(*arguments)
        with torch._C._AutoDispatchBelowAutograd():
            return op.redispatch(keyset, *arguments)

    @hide_from_dynamo
    def with_autograd(keyset: Any, *arguments: Any) -> Any:
        if not _is_differentiated(arguments):
            return below_autograd(keyset, *arguments)
        if (result := rules.stand_in(*arguments)) is not None:
            return result
        modes = torch.is_grad_enabled(), torch._C._is_fwd_grad_enabled()

        def forward() -> Any:
            if not torch._C._are_functorch_transforms_active():
                return below_autograd(keyset, *arguments)
            # `apply` turns both modes off, but outer transforms must still record the op.
            with torch.set_grad_enabled(modes[0]), _set_fwd_grad_enabled(modes[1]):
                return below_autograd(keyset, *arguments)

        if not torch._C._are_functorch_transforms_active():
            return function.apply(forward, *arguments)
        with enable_single_level_autograd_function():
            return function.apply(forward, *arguments)

    def differentiate(*arguments: Any) -> Any:
        """As `with_autograd`, for plain tensors outside any transform."""
        if (result := rules.stand_in(*arguments)) is not None:
            return result
        return function.apply(partial(run, *arguments), *arguments)

    for device in ("CPU", "CUDA"):
        LIBRARY.impl(name, on_tensors, device)
    LIBRARY.impl(name, with_autograd, "Autograd", with_keyset=True)
    torch.library.register_fake(op, rules.fake, lib=LIBRARY)
    torch.library.register_vmap(op, vmap, lib=LIBRARY)
    return direct(op, run, differentiate)


def _is_differentiated(arguments: Sequence[Any]) -> bool:
    for item in arguments:
        if type(item) is not int and isinstance(item, Tensor) and item.is_floating_point():
            if item.requires_grad and torch.is_grad_enabled():
                return True
            if torch._unpack_dual(item, 0)[1] is not None:
                return True
    return False


def _function_for(rules: Op) -> Any:
    names, has_indices = rules.names, len(rules.op._schema.returns) > 1

    def forward(ctx: Any, run: Callable[[], Any], *arguments: Any) -> Any:
        output = run()
        given = dict(
            zip(names, arguments, strict=True), output=output[-1] if has_indices else output
        )
        saved = [given[name] for name in rules.saves]
        ctx.save_for_backward(*saved)
        ctx.save_for_forward(*saved)
        ctx.set_materialize_grads(False)
        ctx.shapes = {name: x.shape for name, x in given.items() if isinstance(x, Tensor)}
        ctx.plain = {name: x for name, x in given.items() if name not in ctx.shapes}
        return output

    def call_of(ctx: Any) -> Call:
        saved = dict(zip(rules.saves, ctx.saved_tensors, strict=True))
        return Call(**ctx.plain | saved, shapes=ctx.shapes)

    def backward(ctx: Any, grad: Tensor | None, *_: Any) -> tuple[Tensor | None, ...]:
        call = call_of(ctx)
        call.needs = {x for x, needs in zip(names, ctx.needs_input_grad[1:], strict=True) if needs}
        grads = {} if grad is None else rules.backward(call, grad)
        return None, *map(grads.get, names)

    def jvp(ctx: Any, _: None, *tangents: Tensor | None) -> Any:
        given = {name: x for name, x in zip(names, tangents, strict=True) if x is not None}
        tangent = rules.jvp(call_of(ctx), given)
        return (tangent, None) if has_indices else tangent

    methods = {method.__name__: staticmethod(method) for method in (forward, backward, jvp)}
    return type(f"Opsmith{type(rules).__name__}", (_SingleLevelFunction,), methods)
