from hypothesis import given

import strategies
from harness import assert_conforms, examples
from opsmith.ops.family import Limits
from strategies import FLOATS, POST_OPS

CONV = {"op": "conv", "dtype": "float32"}
SMALLEST_DEVICE = Limits(group_size=256, local_bytes=32768)


def random_spec(rng):
    spatial, spec = strategies.window(rng)
    taps = spec.pop("kernel_shape")
    if rng.random() < 0.25:
        taps, spec = [1] * len(taps), {"strides": rng.choice([1, 1, 2])}
    spatial[-1] = min(spatial[-1], 700)
    groups, inputs, filters = (
        rng.choice([1, 1, 2, 3]),
        rng.choice([2, 3, 19]),
        rng.choice([1, 3, 8, 37]),
    )
    if rng.random() < 0.3:
        groups, inputs, filters = rng.choice([1, 5]), 1, rng.choice([1, 1, 2])
    share = rng.choice([0, 0, 0.5, 1])
    spec |= {
        "shape": strategies.partly_named(
            rng, [rng.choice([1, 2]), groups * inputs, *spatial], "n", share
        ),
        "weights_shape": strategies.partly_named(rng, [groups * filters, inputs], "w", share)
        + taps,
        "group": "groups" if rng.random() < share / 2 else groups,
        "bias": rng.random() < 0.5,
        "dtype": rng.choice(FLOATS),
    }
    if rng.random() < 0.4:
        spec["post_ops"] = rng.sample(POST_OPS, rng.randint(1, 3))
    return strategies.common_keys(rng, "conv") | spec


@examples(10)
@given(strategies.randoms.map(random_spec))
def test_random_specs_conform(spec):
    assert_conforms(spec)
