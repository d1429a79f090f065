"""The errors that Opsmith reports to its user, as opposed to its own bugs."""


class OpsmithError(Exception):
    """Something the user can put right; the message says how."""


class SpecError(OpsmithError, ValueError):
    """A spec that cannot be served."""


class UnsupportedError(SpecError):
    """A spec that other backends serve, and this one cannot."""


class UsageError(OpsmithError, ValueError):
    """A bad argument other than the spec."""


class CacheError(OpsmithError, OSError):
    """A folder that a compiler must write to cannot be used."""


class DeviceError(OpsmithError, RuntimeError):
    """A device, driver or compiler is missing."""


class BuildError(OpsmithError, RuntimeError):
    """A compiler rejected generated code."""


class TuningWarning(UserWarning):
    """A tuning file, or an entry in one, is ignored or is for an older source."""


class HandEditWarning(UserWarning):
    """A generated file that someone has edited is about to be replaced."""


class BadKeyError(ValueError):
    """A fault in one key, raised where the file and the kernel's name are not known."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key
