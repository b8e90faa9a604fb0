"""Compile a graph to a plain Numba function.

A `pytensor.function` keeps its arguments in storage that threads would share, and its wrapper costs more than the
gradient of a small model. This module is the only user of `vm.jit_fn`, the undocumented function inside it.
"""

import inspect
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pytensor
from pytensor.graph import Variable

from .cache import graph_work
from .errors import CompilationError, describe_error


@contextmanager
def compiling() -> Iterator[None]:
    """The context in which to compile a function or call it first. Any failure raises CompilationError."""
    with graph_work(), warnings.catch_warnings():
        warnings.filterwarnings(
            "ignore", message=".*(Numba will use object mode|Cannot cache compiled|Loop fusion failed)"
        )
        try:
            yield
        except CompilationError:
            raise
        except Exception as error:
            raise CompilationError(f"Numba cannot compile the log density ({describe_error(error)})") from error


def compile_with_numba(inputs: Sequence[Variable], outputs: Sequence[Variable]) -> Callable[..., Any]:
    """A function from C-contiguous arrays for `inputs` to a tuple of `outputs`. It does not validate its arguments."""
    import numba  # slow to import, and only sampling needs it

    with compiling():
        function = pytensor.function(list(inputs), list(outputs), mode="NUMBA", on_unused_input="ignore").vm.jit_fn
        examples = tuple(np.zeros((1,) * variable.ndim, variable.dtype) for variable in inputs)
        # PyTensor wraps a function that it can cache on disk in one that takes *args.
        takes_tuple = inspect.getfullargspec(function.py_func).varargs is not None
        function.compile((numba.typeof(examples),) if takes_tuple else tuple(map(numba.typeof, examples)))
    return function
