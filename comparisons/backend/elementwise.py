"""NumPy steps for `Elemwise` nodes."""

from functools import reduce
from operator import attrgetter
from typing import Any

import numpy as np
import scipy.special
from pytensor import scalar
from pytensor.graph import Apply
from pytensor.scalar.math import Log1mexp, Softplus

from .cost import Step

_MIN_SKIPPED_SWITCH_SIZE = 4096  # below this many elements, `np.where` is as fast as counting the condition


def _switch(condition: Any, if_true: Any, if_false: Any) -> Any:
    """`np.where`, without a pass over the data where the condition is constant, as most in a log density are."""
    if max(if_true.size, if_false.size) > _MIN_SKIPPED_SWITCH_SIZE and if_true.dtype == if_false.dtype:
        true_count = np.count_nonzero(condition)
        if true_count in (0, condition.size):
            selected = if_true if true_count else if_false
            if selected.shape == np.broadcast(condition, if_true, if_false).shape:
                return selected
    return np.where(condition, if_true, if_false)


def _clip(x: Any, lower: Any, upper: Any) -> Any:
    """PyTensor tests `lower` first, so it differs from `np.clip` where lower > upper."""
    return np.where(x < lower, lower, np.where(x > upper, upper, x))


def _raise_to_integer_power(base: Any, exponent: Any) -> Any:
    """A negative power is truncated towards zero, as in compiled code. NumPy refuses it."""
    power = np.power(base, np.abs(exponent))
    return np.where((exponent < 0) & (np.abs(base) != 1), 0, power)


_STEPS: dict[type, Step] = {
    scalar.Switch: _switch,
    scalar.Clip: _clip,
    scalar.Second: lambda x, y: np.broadcast_arrays(x, y)[1],
    scalar.Identity: lambda x: x,
    scalar.Reciprocal: lambda x: 1 / x,
    Softplus: lambda x: np.logaddexp(0, x),
    Log1mexp: lambda x: np.where(x < -np.log(2), np.log1p(-np.exp(x)), np.log(-np.expm1(x))),
}


def get_ufunc(scalar_op: Any) -> Any:
    """The NumPy or SciPy function that `scalar_op` declares as its equivalent, or None."""
    specification = getattr(scalar_op, "nfunc_spec", None)
    if specification is None:
        return None
    name = specification[0]
    return attrgetter(name.removeprefix("scipy."))(scipy if name.startswith("scipy.") else np)


def create_elementwise_step(node: Apply) -> Step | None:
    """The step for an Elemwise `node`, or None if no array function computes it."""
    op, dtype = node.op.scalar_op, node.outputs[0].dtype
    if isinstance(op, scalar.Cast):
        return lambda x: x.astype(dtype)
    if isinstance(op, scalar.Pow) and dtype.startswith("int"):
        return _raise_to_integer_power
    function = _STEPS.get(type(op)) or get_ufunc(op)
    if function is None:
        return None
    if isinstance(op, scalar.Add | scalar.Mul) and len(node.inputs) != 2:
        return lambda *terms: reduce(function, terms)
    if dtype.startswith("float") and not any(x.dtype.startswith(("float", "complex")) for x in node.inputs):
        return lambda *inputs: function(*(x.astype(dtype) for x in inputs))
    return function
