"""`from-onnx --fuse` folds a Cast or a DequantizeLinear into its gather, where that is the same."""

import tomllib

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import opsmith
from harness import run_cli
from opsmith.onnx import checking
from opsmith.onnx.from_onnx import from_onnx
from test_onnx_shapes import parsed

ROWS, WIDTH = 12, 64
INT4, UINT4 = ml_dtypes.int4, ml_dtypes.uint4
TOKENS = np.array([3, -1, 0, 7, 3, 5, 1, 2, 4, 6, 8, 9, 10])


def saved(folder, body, outputs="float[] y", inputs="", saving=None, **constants):
    model = parsed(f"g (int64[N] tokens{inputs}) => ({outputs}) {{ {body} }}", 21)
    model.ir_version = 10
    for node in model.graph.node:
        node.name = node.output[0]
    model.graph.initializer.extend(numpy_helper.from_array(x, k) for k, x in constants.items())
    onnx.save(model, folder / "model.onnx", **saving or {})
    return folder / "model.onnx"


def checked(path, **inputs):
    """What is imported, and its kernels as the spec has them. They agree with ONNX Runtime."""
    imported = from_onnx(path, fuse=True)
    found = checking.check(imported, {"tokens": TOKENS} | inputs)
    assert (imported.missed, found.faults) == ({}, [])
    assert len(found.agreed) == imported.wanted_count > 0
    return imported, tomllib.loads(imported.to_toml())["kernel"]


def floats(dtype="float32", shape=(ROWS, WIDTH)):
    return np.random.default_rng(0).standard_normal(shape).astype(dtype)


def codes(dtype, shape=(ROWS, WIDTH), seed=1):
    limits = ml_dtypes.iinfo(dtype)
    return np.random.default_rng(seed).integers(limits.min, limits.max + 1, shape).astype(dtype)


def scales(shape, bits=24, dtype="float32"):
    """Of so many significant bits."""
    whole = np.random.default_rng(2).integers(2 ** (bits - 1), 2**bits, shape) | 1
    return np.asarray(whole * 2.0 ** -(bits + 4), dtype)


def conversion(keys):
    return keys["dtype"], keys.get("out_dtype"), keys.get("fused_nodes")


@pytest.mark.parametrize(
    ("op", "shape"), [("Gather", [3]), ("GatherElements", [3, WIDTH]), ("GatherND", [3, 1])]
)
@pytest.mark.parametrize("is_before", [False, True], ids=["after", "before"])
def test_a_cast_beside_any_gather(op, shape, is_before, tmp_path):
    before = f"wide = Cast<to=1>(table)\n y = {op}(wide, places)"
    after = f"rows = {op}(table, places)\n y = Cast<to=1>(rows)"
    places = np.random.default_rng(0).integers(0, ROWS, shape)
    path = saved(tmp_path, before if is_before else after, table=floats("float16"), places=places)
    imported, (keys,) = checked(path)
    assert conversion(keys) == ("float16", "float32", ["wide" if is_before else "y"])
    assert not imported.other_ops and not imported.tables
    assert "out_dtype" not in from_onnx(path).kernels[0]


@pytest.mark.parametrize(
    ("dtype", "between", "wanted"),
    [
        ("float16", 11, ("float16", "float32", ["first", "y"])),
        ("bfloat16", 1, ("bfloat16", "float32", ["first", "y"])),
        ("float64", 10, ("float64", "float16", ["first"])),
    ],
)
def test_two_casts_fold_only_if_the_first_is_exact(dtype, between, wanted, tmp_path):
    body = (
        f"first = Cast<to={between}>(table)\n rows = Gather(first, tokens)\n y = Cast<to=1>(rows)"
    )
    _, (keys,) = checked(saved(tmp_path, body, table=floats(dtype)))
    assert conversion(keys) == wanted


def test_a_table_of_bfloat16(tmp_path):
    body = "rows = Gather(table, tokens)\n y = Cast<to=1>(rows)"
    _, (keys,) = checked(saved(tmp_path, body, table=floats("bfloat16")))
    assert conversion(keys) == ("bfloat16", "float32", ["y"])


def test_a_cast_between_two_gathers_is_folded_once(tmp_path):
    body = "a = Gather(table, tokens)\n b = Cast<to=1>(a)\n y = Gather(b, tokens)"
    _, kernels = checked(saved(tmp_path, body, table=floats("float16")))
    assert [*map(conversion, kernels)] == [("float16", "float32", ["b"]), ("float32", None, None)]


@pytest.mark.parametrize(
    ("body", "outputs"),
    [
        ("a = Gather(table, tokens)\n y = Cast<to=1>(a)", "float[] y, float16[] a"),
        ("a = Cast<to=1>(table)\n b = Gather(a, tokens)\n y = Concat<axis=0>(a, b)", "float[] y"),
        ("a = Gather(table, tokens)\n y = Cast<to=6>(a)", "int32[] y"),
        ("a = Cast<to=1>(tokens)\n y = Gather(a, tokens)", "float[] y"),
        ("a = Cast<to=6>(tokens)\n y = Gather(table, a)", "float16[] y"),
    ],
    ids=["an output", "read twice", "to integers", "from integers", "of the indices"],
)
def test_other_casts_stay(body, outputs, tmp_path):
    imported, (keys,) = checked(saved(tmp_path, body, outputs, table=floats("float16")))
    assert "fused_nodes" not in keys and imported.other_ops["Cast"] == 1


def dequantising(folder, attributes, table, scale, zero=None, **options):
    given = {"table": table, "scale": scale} | ({} if zero is None else {"zero": zero})
    body = f"wide = DequantizeLinear{attributes}({', '.join(given)})\n y = Gather(wide, tokens)"
    return saved(
        folder, body, "float16[] y" if scale.itemsize == 2 else "float[] y", **given, **options
    )


BY_ROWS, BY_BLOCKS, BLOCKS = "<axis=0>", "<axis=-1, block_size=32>", (ROWS, 2)
FITS = {
    "one scale": ("rowwise8", "", codes("uint8"), scales(()), np.uint8(131)),
    "rows": ("rowwise8", BY_ROWS, codes("int8", (ROWS, 7)), scales(ROWS), codes("int8", ROWS)),
    "half rows": ("rowwise8", BY_ROWS, codes("int8"), scales(ROWS, 11, "float16")),
    "matrices": ("rowwise8", "<axis=1>", codes("int8", (ROWS, 3, 8)), scales(3)),
    "4-bit rows": ("rowwise4", BY_ROWS, codes(INT4, (ROWS, 10)), scales(ROWS, 11)),
    "blocks": ("q8_0", BY_BLOCKS, codes("int8"), scales(BLOCKS, 11)),
    "offset": ("q8_0", BY_BLOCKS, codes("uint8"), scales(BLOCKS, 11), np.full(BLOCKS, 128, "u1")),
    "4-bit blocks": ("q4_0", BY_BLOCKS, codes(INT4), scales(BLOCKS, 11, "float16")),
    "long blocks": ("q4_0", "<block_size=64>", codes(INT4, (ROWS, 96)), scales(BLOCKS, 11)),
    "zero points": ("q4_1", BY_BLOCKS, codes(UINT4), scales(BLOCKS, 7), codes(UINT4, BLOCKS)),
}


@pytest.mark.parametrize("name", FITS)
def test_a_table_takes_the_format_that_fits(name, tmp_path):
    wanted, *given = FITS[name]
    imported, (keys,) = checked(dequantising(tmp_path, *given))
    assert (keys["quantised"], keys["fused_nodes"]) == (wanted, ["wide"])
    assert [*imported.tables] == [keys["name"]] and not imported.unfolded


UNFIT = {
    "neither to rows": ("<axis=1>", codes("int8"), scales(WIDTH)),
    "nor to blocks": ("<axis=0, block_size=6>", codes("int8"), scales((2, WIDTH), 11)),
    "blocks of 16": ("<block_size=16>", codes("int8"), scales((ROWS, 4), 11)),
    "rows of 7 int4": (BY_ROWS, codes(INT4, (ROWS, 7)), scales(ROWS, 11)),
    "q8_0 cannot hold its scales": (BY_BLOCKS, codes("int8"), scales(BLOCKS)),
    "q8_0 cannot": (BY_BLOCKS, codes("int8"), scales(BLOCKS, 11), codes("int8", BLOCKS)),
    "q4_1 cannot": (BY_BLOCKS, codes(UINT4), scales(BLOCKS, 11), codes(UINT4, BLOCKS)),
    "codes of int16": ("", codes("int16"), scales(())),
    "whole rows": ("", codes("int8", ROWS), scales(())),
}


@pytest.mark.parametrize("reason", UNFIT)
def test_a_table_that_no_format_fits_stays_with_a_reason(reason, tmp_path):
    imported, (keys,) = checked(dequantising(tmp_path, *UNFIT[reason]))
    assert "fused_nodes" not in keys and not imported.tables
    assert [reason in found for found in imported.unfolded] == [True]


def test_a_table_that_the_caller_may_replace_stays(tmp_path):
    path = dequantising(tmp_path, "", codes("int8"), scales(()), inputs=", int8[12,64] table")
    assert "not all constants" in next(iter(from_onnx(path, fuse=True).unfolded))


def test_a_dequantisation_after_the_gather_and_then_a_cast(tmp_path):
    body = "a = Gather(table, tokens)\n b = DequantizeLinear(a, scale, zero)\n y = Cast<to=10>(b)"
    given = {"table": codes("uint8"), "scale": scales(()), "zero": np.uint8(77)}
    _, (keys,) = checked(saved(tmp_path, body, "float16[] y", **given))
    assert (keys["quantised"], *conversion(keys)) == ("rowwise8", "float16", None, ["b", "y"])


@pytest.mark.parametrize(
    ("attributes", "shape", "others", "wanted"),
    [
        (BY_ROWS, ROWS, "tokens", "rowwise8"),
        (BY_BLOCKS, BLOCKS, "tokens", "q8_0"),
        (BY_ROWS, ROWS, "reversed", None),
        ("<axis=1>", ROWS, "tokens", None),
    ],
)
def test_scales_that_are_gathered_as_the_codes_are(attributes, shape, others, wanted, tmp_path):
    body = f"""own = Gather(scale, {others})
        rows = Gather(table, tokens)
        y = DequantizeLinear{attributes}(rows, own)"""
    table = codes("int8", (ROWS, WIDTH if wanted else len(TOKENS)))
    path = saved(tmp_path, body, table=table, scale=scales(shape, 11), reversed=TOKENS[::-1])
    _, kernels = checked(path)
    found = [(keys.get("quantised"), keys.get("fused_nodes")) for keys in kernels]
    assert found == ([(wanted, ["own", "y"])] if wanted else [(None, None)] * 2)


@pytest.mark.parametrize("name", ["one scale", "blocks"])
def test_the_check_finds_a_code_that_is_off_by_one(name, tmp_path):
    imported = from_onnx(dequantising(tmp_path, *FITS[name][1:]), fuse=True)
    imported.tables["gather_1"][3, 5] ^= 1
    (fault,) = checking.check(imported, {"tokens": TOKENS}).faults
    assert "at [0, " in fault[1]


def test_the_command_writes_the_tables_beside_the_spec(tmp_path):
    table, scale = codes(INT4), scales(BLOCKS, 11)
    saving = {"save_as_external_data": True, "size_threshold": 0, "location": "weights"}
    path = dequantising(tmp_path, BY_BLOCKS, table, scale, saving=saving)
    spec, tables = tmp_path / "spec.toml", tmp_path / "spec.tables.npz"
    command = "from-onnx", path, "--out", spec, "--fuse"

    tables.write_text("mine")
    assert "spec.tables.npz exists" in run_cli(*command).stderr and not spec.exists()
    done = run_cli(*command, "--check", "--force")
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"{tables}: gather_1 is the data of 'y', in q4_0 as uint8[12, 36]" in done.stdout
    assert run_cli(*command).returncode == 0

    kernel = opsmith.compile(tomllib.loads(spec.read_text())["kernel"][0], "native")
    with np.load(tables) as archive:
        got = kernel(archive["gather_1"], TOKENS)
    np.testing.assert_array_equal(got, (table.astype("f") * scale.repeat(32, 1))[TOKENS])

    (tmp_path / "weights").unlink()
    assert "Not folded: 1 'DequantizeLinear'" in run_cli(*command, "--force").stdout
