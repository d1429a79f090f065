"""Running every emitted variant against a reference."""

from opsmith.validate.results import Result, is_success
from opsmith.validate.session import validate

__all__ = ["Result", "is_success", "validate"]
