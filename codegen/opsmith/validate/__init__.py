"""Running every emitted variant against a reference."""

from opsmith.validate.results import Result
from opsmith.validate.session import validate

__all__ = ["Result", "validate"]
