"""The released home of `opsmith.tuning.applying`."""

from opsmith.tuning.applying import Tuning, TuningSource, problem_digest, source_digest

__all__ = ["Tuning", "TuningSource", "problem_digest", "source_digest"]
