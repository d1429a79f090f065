"""A spec that serves any model: kernels of any rank, with axes and windows that arrive at the call.

Each one's `nodes` say what it serves, just as `spell_kind` in opsmith_onnx.inc spells a node.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from typing import Any

from opsmith.ops.onnx_node import ANY_RANK
from opsmith.ops.reduce.from_onnx import REDUCTION_OF
from opsmith.spec.writer import to_toml

Keys = dict[str, Any]

_COMMENT = """\
Made by `opsmith init --all-onnx`. Remove what you do not need, and add dtypes to the lists.
In C, opsmith_cl_find_onnx finds a node's kernel by `nodes`, and opsmith_cl_node_values its values.
For tensors of 2^31 elements or more, remove index_width."""
_SIZES, _FLOATS = ["b1", "b2", "b4", "b8"], ["float32", "float16"]
_GLOBAL_POOLS = {
    "mean": "GlobalAveragePool",
    "max": "GlobalMaxPool",
    "l1": "GlobalLpPool p=1",
    "l2": "GlobalLpPool p=2",
}


def _kernel(name: str, op: str, kinds: list[str], **keys: Any) -> Keys:
    return {"name": name, "op": op, **keys, "index_width": 32, "nodes": [f"any {x}" for x in kinds]}


def _indexing() -> Iterator[Keys]:
    along: Keys = {"max_rank": ANY_RANK, "axis": "axis", "index_dtype": ["int64", "int32"]}
    tuples: Keys = {"max_rank": ANY_RANK, "dtype": _SIZES, "index_dtype": along["index_dtype"]}
    yield _kernel("gather", "gather", ["Gather"], **along, dtype=_SIZES)
    yield _kernel("gather_elements", "gather_elements", ["GatherElements"], **along, dtype=_SIZES)
    yield _kernel("gather_nd", "gather_nd", ["GatherND"], **tuples)
    batched: Keys = {"max_rank": ANY_RANK, "batch_dims": 1, "dtype": _SIZES}
    yield _kernel("gather_nd_batched", "gather_nd", ["GatherND batch_dims=1"], **batched)
    kinds = ["ScatterElements", "Scatter"]
    yield _kernel("scatter_elements", "scatter_elements", kinds, **along, dtype=_SIZES)
    yield _kernel("scatter_nd", "scatter_nd", ["ScatterND"], **tuples)
    for how in ("add", "mul", "min", "max", "mean"):
        keys: Keys = {
            "max_rank": ANY_RANK,
            "reduction": how,
            "dtype": _FLOATS + ["int64"] * (how == "add"),
        }
        yield _kernel(
            f"scatter_elements_{how}",
            "scatter_elements",
            [f"ScatterElements {how}"],
            axis="axis",
            **keys,
        )
        yield _kernel(f"scatter_nd_{how}", "scatter_nd", [f"ScatterND {how}"], **keys)


def _reductions() -> Iterator[Keys]:
    for op, how in REDUCTION_OF.items():
        kinds = [op, *filter(None, [_GLOBAL_POOLS.get(how)])]
        integers = ["int64", "int32"] * (how in ("sum", "prod", "min", "max", "argmax"))
        keys: Keys = {"reduction": how, "max_rank": ANY_RANK, "axes": "axes"}
        yield _kernel(f"reduce_{how}", "reduce", kinds, **keys, dtype=_FLOATS + integers)
        if how.startswith("arg"):
            keys |= {"select_last_index": True, "dtype": _FLOATS}
            yield _kernel(f"reduce_last_{how}", "reduce", [f"{op} select_last_index=1"], **keys)


def _windows(count: int) -> Iterator[Keys]:
    def names(key: str, each: int = 1) -> list[str]:
        return [f"{key}{n}" for n in range(count * each)]

    def kernel(name: str, op: str, onnx_op: str, settings: str = "", **keys: Any) -> Keys:
        steps = {key: names(key, 1 + (key == "pads")) for key in ("strides", "dilations", "pads")}
        kinds = [f"{onnx_op} axes={count} {settings}".strip()]
        return _kernel(f"{name}_{count}d", op, kinds, **keys, **steps, dtype=_FLOATS)

    pool: Keys = {"rank": count + 2, "kernel_shape": names("kernel_shape")}
    yield kernel("max_pool", "max_pool", "MaxPool", **pool)
    yield kernel("max_pool_indices", "max_pool", "MaxPool", "indices=1", **pool, indices="flat")
    yield kernel("avg_pool", "avg_pool", "AveragePool", **pool)
    yield kernel("lp_pool", "lp_pool", "LpPool", "p=2", **pool)
    pool["count_include_pad"] = True
    yield kernel("padded_avg_pool", "avg_pool", "AveragePool", "count_include_pad=1", **pool)
    settings = "count_include_pad=1 ceil_mode=1"
    yield kernel(
        "ceil_padded_avg_pool", "avg_pool", "AveragePool", settings, **pool, ceil_mode=True
    )
    image = ["batch", "channels", *names("image_shape")]
    yield kernel("col2im", "col2im", "Col2Im", shape=image, kernel_shape=names("kernel_shape"))
    for op, bias in product(("Conv", "ConvTranspose"), (False, True)):
        keys: Keys = {
            "rank": count + 2,
            "weights_shape": ["w0", "w1", *names("taps")],
            "group": "group",
        }
        keys |= {"output_padding": names("output_padding")} if op != "Conv" else {}
        ours = "conv" if op == "Conv" else "conv_transpose"
        yield kernel(ours + "_bias" * bias, ours, op, "bias=1" * bias, **keys, bias=bias)


def all_onnx_spec() -> str:
    windows = (keys for count in (1, 2, 3) for keys in _windows(count))
    return to_toml(_COMMENT, [*_indexing(), *_reductions(), *windows])
