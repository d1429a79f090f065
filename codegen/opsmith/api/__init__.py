"""What Python programs call: compile, generate, build and explain."""

from opsmith.api.building import build
from opsmith.api.compiling import compile
from opsmith.api.explaining import explain
from opsmith.api.generating import generate

__all__ = ["build", "compile", "explain", "generate"]
