"""The translation of PTX, on small kernels whose right results are known."""

import ml_dtypes
import numpy as np
import pytest

import opsmith
from harness import run_cli, through_ptx, write_spec
from opsmith.devices.emulator import ptx
from opsmith.devices.emulator.driver import emulator_driver
from opsmith.validate import validate
from planting import plant

SUM = {"name": "k", "op": "reduce", "reduction": "sum", "shape": [3, 50], "dtype": "float32"}
TYPES = {"i": "int", "I": "unsigned", "l": "long long", "H": "unsigned short"}
TYPES |= {"f": "float", "d": "double"}


def run(body, x, result=None):
    """A thread for each element. The body makes `y` of `x`."""
    out = np.zeros(x.shape, result or x.dtype)
    given, made = TYPES[x.dtype.char], TYPES[out.dtype.char]
    source = f"""extern "C" __global__ void k(const {given} *in, {made} *out) {{
        const int i = blockIdx.x * blockDim.x + threadIdx.x;
        const {given} x = in[i]; {made} y; {body}; out[i] = y; }}"""
    driver, group = emulator_driver("ptx"), min(x.size, 32)
    function = driver.function(driver.load(source, "k"), "k", "PP")
    driver.launch(function, x.size // group, group, [x.ctypes.data, out.ctypes.data], 0)
    return out


@pytest.mark.parametrize(("name", "dtype"), [("f16", np.float16), ("bf16", ml_dtypes.bfloat16)])
def test_every_half_converts_exactly_and_ties_go_to_even(name, dtype):
    bits = np.arange(2**16, dtype=np.uint16)
    wide = run(f'asm("cvt.f32.{name} %0, %1;" : "=f"(y) : "h"(x))', bits, np.float32)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(wide, bits.view(dtype).astype(np.float32))
        ties = wide / 2 + np.roll(wide, 1) / 2
        x = np.concatenate(
            [wide, wide * 1.3, ties, np.nextafter(ties, 0), np.nextafter(ties, 1e38)]
        )
        got = run(f'asm("cvt.rn.{name}.f32 %0, %1;" : "=h"(y) : "f"(x))', x, np.uint16)
        np.testing.assert_array_equal(
            *(y.astype(float) for y in (got.view(dtype), x.astype(dtype)))
        )


@pytest.mark.parametrize(
    ("product", "want"), [("mul.f32", 2.0**-24), ("mul.rn.f32", 0)], ids=["may fuse", "may not"]
)
def test_a_product_is_fused_wherever_the_assembler_may(product, want):
    body = f"""float square;
        asm("{product} %0, %1, %1;" : "=f"(square) : "f"(x));
        asm("sub.f32 %0, %1, 0f3F801000;" : "=f"(y) : "f"(square))"""  # less 1 + 2^-11
    assert run(body, np.float32([1 + 2**-12])) == want


@pytest.mark.parametrize(
    ("body", "x", "want"),
    [
        ("y = x / in[1] * 100 + x % in[1]", np.int32([-7, 2]), [-301, 100]),
        ("y = __mul64hi(x, 3)", np.int64([-(2**62), 2**63 - 1]), [-1, 1]),
        ("y = __byte_perm(x, 0x55, 0x4012)", np.uint32([0xA1B2C3]), [0x55C3B2A1]),
        ("y = __funnelshift_l(x, 1, in[0])", np.uint32([4, 0xF0000000]), [16, 31]),
        ('asm("shr.s32 %0, %1, 40;" : "=r"(y) : "r"(x))', np.int32([-5, 5]), [-1, 0]),
        ("y = __clz(x)", np.int32([0, 1, 2**31 - 1, -1]), [32, 31, 1, 0]),
        ('asm("bfe.s32 %0, %1, 4, 4;" : "=r"(y) : "r"(x))', np.int32([0xF0, 0x170]), [-1, 7]),
        ('asm("bfi.b32 %0, 255, %1, 4, 4;" : "=r"(y) : "r"(x))', np.int32([0x101]), [0x1F1]),
        ("y = (int)x", np.float64([np.nan, 1e30, -1e30, -2.9]), [0, 2**31 - 1, -(2**31), -2]),
        ("y = fmaxf(x, 1)", np.float32([np.nan, 2]), [1, 2]),
        (
            "y = __fmaf_rd(x, x, 0)",
            np.float32([1 + 2**-11 + 2**-13]),
            [1 + 5 * 2**-12 + 3 * 2**-23],
        ),
        ('asm("lg2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x))', np.float32([1, 8]), [0, 3]),
        ("atomicAdd(out + i, x); y = out[i]", np.float32([1e-40, 1]), [0, 1]),
        ("y = __shfl_down_sync(15, x, 1, 2)", np.int32([1, 2, 3, 4]), [2, 2, 4, 4]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_instruction_means_what_nvidia_says(body, x, want):
    assert run(body, x).tolist() == want


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_nvidias_own_functions_run(dtype):
    text = "exp(x) + log(x) + tanh(x) + erf(x) + sqrt(x) + x ** 1.5 + round(x) + floor(x) + 1 / x"
    text += " + 1e6 % x + x // 0.3"
    spec = {"op": "reduce", "reduction": "max", "shape": [99], "axes": [], "map": text}
    x = np.linspace(0.01, 9, 99, dtype=dtype)
    want = opsmith.compile(spec | {"dtype": dtype}, "native")(x)
    np.testing.assert_allclose(
        through_ptx(spec | {"dtype": dtype})(x), want, 4 * np.finfo(dtype).eps
    )


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = *(const long long *)(in + 1) >> x", "misaligned"),
        ("__shared__ int s[4]; s[x] = 1; __syncthreads(); y = s[i]", "outside"),
    ],
)
def test_what_would_fault_on_a_gpu_is_refused(body, message):
    with pytest.raises(RuntimeError, match=message):
        run(body, np.int32([4, 0, 0, 0]))


@pytest.mark.parametrize(
    "statement",
    [
        "brev.b32 %r1, %r1",
        "add.sat.s32 %r1, %r1, 1",
        "add.ftz.f32 %r1, %r1, %r1",
        "bar.sync 1",
        "mov.u32 %r1, %tid.y",
    ],
)
def test_no_instruction_or_modifier_is_ignored(statement):
    with pytest.raises(opsmith.BuildError, match="does not know"):
        ptx.as_cxx(f".visible .entry k()\n{{\n.reg .b32 %r<2>;\n{statement};\n}}\n")


def test_an_unknown_instruction_fails_the_check_and_is_named(tmp_path):
    opsmith.generate(SUM, tmp_path, "cuda")
    plant(tmp_path / "cuda/k.cu", r"(void k_\w+\([^{]*\{)", r"\1 __nanosleep(1);")
    (result,) = validate(SUM, "cuda-emulator", tree=tmp_path, checkers=["ptx"])
    assert (result.status, result.cases) == ("failed", 0)
    assert "does not know `nanosleep.u32" in result.failure


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--checker", "ptxx"], "did you mean 'ptx'"),
        (["--checker", "ptx", "--backend", "native"], "does not run on native"),
    ],
)
def test_a_checker_that_cannot_be_had_is_refused(options, message, tmp_path):
    done = run_cli("validate", write_spec(tmp_path, SUM), *options)
    assert (done.returncode, message in done.stderr) == (2, True)
