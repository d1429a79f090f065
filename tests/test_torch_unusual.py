"""Tensors that are more than their memory get PyTorch's answer, and an unusual PyTorch works."""

import pytest
import torch
import torch.nn.functional as functional
from torch.testing._internal.two_tensor import TwoTensor
from torch.utils._pytree import tree_leaves

import opsmith.torch as ours
from opsmith.errors import BuildError
from opsmith.torch.overrides import gates

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ROWS = torch.tensor([0, 2, 2, 1])


class Aloof(torch.Tensor):
    """Refuses the ops that it does not know, as most subclasses with a meaning of their own do."""

    @classmethod
    def __torch_function__(cls, function, types, arguments=(), options=None):
        if "opsmith" in str(function):
            return NotImplemented
        return super().__torch_function__(function, types, arguments, options)


def named(x):
    if not hasattr(x, "refine_names"):
        pytest.skip("this PyTorch has no named tensors")
    return x.refine_names("channels", "height", "width")


KINDS = {
    "named": named,
    "negative bit": lambda x: torch.complex(x, x).conj().imag,
    "conjugate bit": lambda x: torch.complex(x, x).conj(),
    "zero tensor": lambda x: torch._efficientzerotensor(x.shape),
    "copy on write": torch._lazy_clone,
    "sparse": torch.Tensor.to_sparse,
    "nested": lambda x: torch.nested.as_nested_tensor(list(x)),
    "subclass": lambda x: x.as_subclass(Aloof),
    "wrapper": lambda x: TwoTensor(x, x + 1),
}
CALLS = {
    "index_select": (torch, lambda f, x: f(x, 0, ROWS)),
    "index_add": (torch, lambda f, x: f(torch.ones(3, 4, 4), 0, ROWS, x)),
    "max_pool2d": (functional, lambda f, x: f(x, 2, return_indices=True)),
    "unfold": (functional, lambda f, x: f(x, (2, 2))),
}


def outcome(call, function, kind):
    x = KINDS[kind](torch.arange(64.0).view(4, 4, 4))
    try:
        results = tree_leaves(call(function, x))
    except (RuntimeError, TypeError) as error:
        return str(error).splitlines()[0]
    return [(type(result), repr(result * 1)) for result in results]  # which shows any names


@pytest.mark.usefixtures("at_any_size")
@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("kind", KINDS)
def test_unusual_tensors(kind, name):
    module, call = CALLS[name]
    wanted = outcome(call, getattr(module, name), kind)
    assert outcome(call, getattr(ours, name), kind) == wanted
    with ours.enabled():
        assert outcome(call, getattr(module, name), kind) == wanted


def test_a_subclass_inside_a_transform():
    x = TwoTensor(torch.randn(2, 3), torch.randn(2, 3))
    with torch.profiler.profile() as profile:
        got = torch.vmap(lambda row: ours.index_select(row, 0, ROWS))(x)
    assert got.b.equal(x.b[:, ROWS])
    assert not any("opsmith" in event.name for event in profile.events())


@pytest.mark.usefixtures("at_any_size")
def test_parameters_and_inference_tensors_are_served():
    with ours.enabled() as usage:
        torch.nn.Parameter(torch.ones(3)).index_select(0, ROWS)
        with torch.inference_mode():
            torch.ones(3).index_select(0, ROWS)
    assert usage.calls == {"index_select": 2}


@pytest.mark.parametrize("name", ["gather", "index_select", "scatter_add", "index_add"])
def test_out_is_seen_by_autograd_and_may_not_overlap_itself(name):
    x, saved = torch.arange(4.0), torch.ones(4)
    arguments = x, 0, ROWS, *[x] * name.endswith("add")
    loss = (torch.ones(4, requires_grad=True) * saved).sum()
    assert getattr(ours, name)(*arguments, out=saved).equal(getattr(torch, name)(*arguments))
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        loss.backward()
    with pytest.raises(RuntimeError, match="single memory location"):
        getattr(ours, name)(*arguments, out=torch.ones(1).expand(4))


def test_headers_are_found_where_conda_puts_them(tmp_path, monkeypatch):
    monkeypatch.setattr(gates.sys, "prefix", str(tmp_path / "venv"))
    monkeypatch.setattr(gates.sys, "base_prefix", str(tmp_path / "python"))
    package, headers = tmp_path / "lib/python/site-packages/torch", tmp_path / "include"
    for folder in (package / "lib", package / "include", headers / "ATen"):
        folder.mkdir(parents=True)
    (tmp_path / "lib/libc10.so").touch()
    (package / "lib/libc10.so").symlink_to(tmp_path / "lib/libc10.so")
    with pytest.raises(BuildError, match="needs PyTorch's C\\+\\+ headers"):
        gates._headers(package)
    (headers / "ATen/Context.h").touch()
    assert gates._headers(package) == headers.resolve()
