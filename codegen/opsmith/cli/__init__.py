"""The `opsmith` command. Exit status: 0; 1 for a failed check; 2 for bad input."""

import sys
import warnings

from opsmith.cli.commands import app
from opsmith.errors import OpsmithError, SpecError, UsageError


def main() -> None:
    warnings.formatwarning = lambda message, *place, **more: f"warning: {message}\n"
    try:
        app(prog_name="opsmith")
    except (OpsmithError, OSError) as error:
        for line in str(error).splitlines():
            print(f"error: {line}", file=sys.stderr)
        sys.exit(2 if isinstance(error, SpecError | UsageError | OSError) else 1)
