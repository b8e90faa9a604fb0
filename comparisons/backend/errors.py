"""The ways in which evaluating or compiling a graph can fail."""

from ...closed_form.validation import InputError


class InvalidPointError(ValueError):
    """The graph is undefined at the given values, as with a singular matrix. The density there is zero."""


class IndexOutOfRangeError(InvalidPointError):
    """An index that was computed from the given values is out of range."""


class EvaluationError(InputError):
    """An operation failed for a reason that does not make the point invalid. The density there is unknown."""


class CompilationError(RuntimeError):
    """Numba cannot compile or run the gradient of the log density. The NumPy programs are not affected."""


def describe_error(error: BaseException) -> str:
    """The type of `error` and the first line of its message."""
    return f"{type(error).__name__}: {str(error).strip().partition('\n')[0]}"
