"""Quantised rows, against the `gguf` package and PyTorch."""

import re

import numpy as np
import pytest

import opsmith
from harness import ROOT, compiled
from opsmith.ops.quantised import formats, oracle
from opsmith.ops.quantised.formats import FORMATS

gguf = pytest.importorskip("gguf")
torch = pytest.importorskip("torch")

GGUF = [name for name, each in FORMATS.items() if each.values]
WRITTEN = [name for name, each in FORMATS.items() if each.is_writable]
ROWWISE = {"rowwise8": "byte", "rowwise4": "4bit"}
ROWS = {"rank": 2, "dtype": "float32", "index_width": 32}


def kind_of(name):
    return gguf.GGMLQuantizationType[name.upper()]


def random_blocks(name, rows, blocks):
    """Any bytes, but for those that would make a scale infinite."""
    size = gguf.GGML_QUANT_SIZES[kind_of(name)][1]
    table = np.random.default_rng(0).integers(0, 256, (rows, blocks, size), np.uint8)
    for factor in FORMATS[name].factors:
        table[..., factor.offset + 1] &= 0xBF
    return table.reshape(rows, -1)


def awkward_rows():
    values = np.random.default_rng(1).standard_normal((6, 96), np.float32)
    values[0, :32], values[0, 32:64], values[1] = 0, 3, np.resize([-2, 2, 1], 96)
    values[2, :64] = np.round(values[2, :64] * 2) / 2  # extremes that tie, and codes on the edge
    return values * np.float32([1, 1, 1, 1e-3, 1e3, 1e-6])[:, None]


@pytest.mark.parametrize("name", GGUF)
def test_rows_read_as_gguf_reads_them(name, target):
    table, rows = random_blocks(name, 7, 3), np.array([6, 0, -2, 0])
    wanted = gguf.quants.dequantize(table, kind_of(name))
    assert np.array_equal(oracle.dequantised(FORMATS[name], table)[0], wanted)
    kernel = compiled(ROWS | {"op": "gather", "quantised": name}, target)
    assert np.array_equal(kernel(table, rows), wanted[rows])


@pytest.mark.parametrize("name", WRITTEN)
def test_rows_are_written_as_gguf_writes_them(name, target):
    values, rows = awkward_rows(), np.array([7, 1, 0, 3, 4, 5])
    wanted, table = gguf.quants.quantize(values, kind_of(name)), random_blocks(name, 8, 3)
    ours, is_right = oracle.quantised(FORMATS[name], values)
    assert is_right(wanted).all()
    assert np.array_equal(ours[3:], wanted[3:])
    keys = ROWS | {"op": "scatter", "quantised": name, "unique_indices": True}
    written = compiled(keys, target)(table, rows, values)
    assert np.array_equal(written[[2, 6]], table[[2, 6]])
    assert np.array_equal(written[rows][[0, 1, 3, 4, 5]], wanted[[0, 1, 3, 4, 5]])
    assert is_right(written[rows]).all()


def test_validate_allows_no_code_that_rounding_does_not_explain():
    rows, is_right = oracle.quantised(FORMATS["q4_0"], awkward_rows())
    rows[3, 9] ^= 1
    rows[4, 0] ^= 1
    assert is_right(rows).tolist() == [True, True, True, False, False, True]


@pytest.mark.parametrize("name", ROWWISE)
def test_rowwise_tables_read_as_pytorch_reads_them(name, target):
    def op(role):
        return getattr(torch.ops.quantized, f"embedding_bag_{ROWWISE[name]}_{role}")

    torch.manual_seed(0)
    table, weights = op("prepack")(torch.randn(50, 72)), torch.randn(200)
    rows, offsets = torch.randint(50, (200,)), torch.tensor([0, 0, 3, 170, 200])
    keys = ROWS | {"quantised": name}
    got = compiled(keys | {"op": "gather"}, target)(table.numpy(), rows.numpy())
    np.testing.assert_allclose(got, op("unpack")(table)[rows], rtol=0, atol=5e-7)
    keys |= {"op": "segment_reduce", "reduction": "sum", "indexed": True, "weighted": True}
    got = compiled(keys, target)(*(x.numpy() for x in (table, offsets, rows, weights)))
    options = {"per_sample_weights": weights, "include_last_offset": True}
    np.testing.assert_allclose(
        got, op("rowwise_offsets")(table, rows, offsets, **options), atol=5e-5
    )


def test_the_manuals_new_format_works(monkeypatch, target):
    (text,) = re.findall(r"```py\n(Format.*?)\n```", (ROOT / "docs/tensors.md").read_text(), re.S)
    added = eval(text, vars(formats))
    monkeypatch.setitem(FORMATS, added.name, added)
    table = random_blocks(added.name, 3, 2)
    got = compiled(ROWS | {"op": "gather", "quantised": added.name}, target)(table, np.arange(3))
    assert np.array_equal(got, gguf.quants.dequantize(table, kind_of(added.name)))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"shape": [4, 48]}, r"q4_0 must have 32, 64, 96 \(and so on\) values, not 48"),
        ({"shape": [4, 7], "quantised": "rowwise4"}, "2, 4, 6"),
        ({"shape": [64]}, "rank of 2 or more"),
        ({"axis": -1}, "use an axis below 1"),
        ({"dtype": "uint8"}, "use float16, bfloat16"),
        ({"quantised": "q4_2"}, "use q8_0, q4_0"),
        ({"views": {"data": [72, 2]}}, "last stride must be 1"),
        ({"shape": None, "max_rank": 3}, "use rank or shape"),
        ({"op": "scatter", "quantised": "Q6_K"}, "can only be read: use q8_0, q4_0, q4_1"),
        ({"op": "scatter", "reduction": "add"}, "use none"),
        ({"op": "gather_elements"}, "It is a key of gather, scatter, segment_reduce"),
    ],
)
def test_a_spec_that_cannot_be_is_told_what_would_fit(keys, message):
    usual = {"op": "gather", "shape": [4, 256], "dtype": "float32", "quantised": "q4_0"}
    with pytest.raises(opsmith.SpecError, match=message):
        opsmith.compile(usual | keys, "native")


def test_a_call_with_part_of_a_block_is_told_what_would_fit():
    table, rows = np.zeros((3, 20), np.uint8), np.array([0])
    with pytest.raises(ValueError, match=r"18, 36, 54 \(and so on\) bytes, not 20"):
        opsmith.run("gather", table, rows, quantised="q4_0")
    with pytest.raises(ValueError, match=r"9, 10, 11 \(and so on\) bytes, not 7"):
        opsmith.run("gather", table[:, :7], rows, quantised="rowwise8")
    with pytest.raises(ValueError, match=r"data must have shape \[3, 18\], not \[3, 20\]"):
        opsmith.run("scatter", table, rows, np.ones((1, 32)), quantised="q4_0")
