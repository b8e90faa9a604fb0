"""The floating-point environment of all computations."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

_blas = cache(ThreadpoolController)


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """The number of BLAS threads changes rounding, and with it the draws. Infinities are part of the work."""
    with _blas().limit(limits=1, user_api="blas"), np.errstate(all="ignore"):
        yield
