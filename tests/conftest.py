import os

import hypothesis
import pytest

from harness import TARGETS

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(hypothesis.HealthCheck),
    # Each example compiles kernels, so shrinking takes minutes: ask for it when you need it.
    phases=list(hypothesis.Phase) if os.environ.get("SHRINK") else [hypothesis.Phase.generate],
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(params=TARGETS, ids=str)
def target(request):
    return request.param
