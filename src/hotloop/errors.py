"""The errors that Hotloop raises on purpose."""


class Error(Exception):
    """Base of every error that Hotloop raises on purpose."""


class InputError(Error, ValueError):
    """An argument, option or file is wrong. Nothing has been written."""


class UnsupportedError(Error):
    """The code is valid Python, but Hotloop cannot compile it."""


class ToolchainError(Error):
    """A compiler or device is missing, or failed."""


class BoundsError(InputError, IndexError):
    """An index is outside its array."""


class ProblemError(InputError):
    """A search problem's own code failed, or its bound is not one."""


class CastingError(InputError, TypeError, OverflowError):
    """A value cannot take the type that it must have. NumPy raises one of the two built-in errors for the same."""


class DeviceMemoryError(InputError, MemoryError):
    """A call needs more memory than its device has free."""
