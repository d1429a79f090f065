"""Times each baked row of a spec beside the same kernel made more flexible, interleaved.

Usage: flexibility_cost.py SPEC [KERNEL...]
"""

import statistics
import sys
import tomllib
from functools import partial
from pathlib import Path
from typing import Any

import pyopencl.array as cl_array

import opsmith
from opsmith import planner
from opsmith.bench.stage import stage_for
from opsmith.bench.timing import interleave, medians
from opsmith.cli.console import table
from opsmith.ops import MODELS
from opsmith.validate import cases

Form = tuple[dict[str, Any], dict[str, Any]]  # keys, and the values that they leave to run time


def forms(keys: dict[str, Any]) -> dict[str, Form]:
    named = dict(keys)
    values: dict[str, Any] = {}
    for key in keys.keys() & {"shape", "indices_shape"}:
        named[key] = [f"{key[0]}{dim}" for dim in range(len(keys[key]))]
        values |= dict(zip(named[key], keys[key], strict=True))
    found: dict[str, Form] = {
        "baked": (keys, {}),
        "64-bit": (keys | {"index_width": 64}, {}),
        "run-time extents": (named, values),
    }
    if "max_rank" in MODELS[keys["op"]].model_fields:
        axes = keys.keys() & {"axis", "axes"}
        any_rank = {key: value for key, value in keys.items() if not key.endswith("shape")}
        values = {key: keys[key] for key in axes} | {"out_shape": keys["shape"]}
        found["max_rank = 8"] = (any_rank | {"max_rank": 8} | {key: key for key in axes}, values)
    return found


def slowdowns(keys: dict[str, Any]) -> dict[str, float]:
    inputs = cases.make_inputs(planner.load(keys).kernels[0], cases.Case({}))
    arrays: list[Any] = []
    contenders, out = {}, None
    for name, (spec, known) in forms(keys).items():
        kernel = opsmith.compile(spec, backend="opencl")
        arrays = arrays or [cl_array.to_device(kernel.queue, array) for array in inputs]
        values = {value: known[value] for value in kernel.signature.values}
        out = kernel(*arrays, out=out, **values)
        run = partial(kernel, *arrays, out=out, check=False, **values)
        contenders[name] = stage_for(kernel).time_kernel(run)
    times = medians(interleave(contenders, seconds=1))
    return {name: time / times["baked"] for name, time in times.items() if name != "baked"}


def main(spec: Path, *names: str) -> None:
    kernels = tomllib.loads(spec.read_text(encoding="utf-8"))["kernel"]
    rows = {keys["name"]: slowdowns(keys) for keys in kernels if not names or keys["name"] in names}
    columns = list(dict.fromkeys(column for row in rows.values() for column in row))
    rows["geometric mean"] = {
        column: statistics.geometric_mean(row[column] for row in rows.values() if column in row)
        for column in columns
    }
    cells = (
        [name, *(f"{row[key]:.2f}" if key in row else "-" for key in columns)]
        for name, row in rows.items()
    )
    table(["time over the baked kernel's", *columns], cells, numeric=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
