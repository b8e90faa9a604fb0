"""What a variable's distribution family says about its support."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.mixture import _HurdleRV
from pytensor import scalar
from pytensor.graph import Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor.random.op import RandomVariable

from ...closed_form.validation import Array
from .rewrites import find_dependants, find_generators, get_scalar_op, rebuild

# Admits 2π in float32 or written as 6.28319, and no shorter decimal.
_ANGLE_WIDTH_TOLERANCE = 1e-5

# For each family, its parameters -> its least and greatest value.
_LIMITS: dict[type, Callable[..., tuple[Any, Any]]] = {
    pm.Bernoulli.rv_type: lambda p: (0, 1),
    pm.BetaBinomial.rv_type: lambda n, alpha, beta: (0, n),
    pm.Binomial.rv_type: lambda n, p: (0, n),
    pm.Categorical.rv_type: lambda p: (0, p.shape[-1] - 1),
    pm.DirichletMultinomial.rv_type: lambda n, a: (0, n[..., None]),
    pm.DiscreteUniform.rv_type: lambda lower, upper: (lower, upper),
    pm.DiscreteWeibull.rv_type: lambda q, beta: (0, np.inf),
    pm.Geometric.rv_type: lambda p: (1, np.inf),
    pm.HyperGeometric.rv_type: lambda good, bad, n: (pt.maximum(0, n - bad), pt.minimum(good, n)),
    pm.Multinomial.rv_type: lambda n, p: (0, n[..., None]),
    pm.NegativeBinomial.rv_type: lambda n, p: (0, np.inf),
    pm.Poisson.rv_type: lambda mu: (0, np.inf),
}

# Each maps a set of positive probability to one value.
_PIECEWISE_CONSTANT = (
    scalar.Clip,
    scalar.Maximum,
    scalar.Minimum,
    scalar.Floor,
    scalar.Ceil,
    scalar.Trunc,
    scalar.RoundHalfToEven,
    scalar.RoundHalfAwayFromZero,
    scalar.Sign,
)
_FAMILIES_WITH_ATOMS = (pm.DiracDelta.rv_type, _HurdleRV)


def get_discrete_limits(rv: Variable) -> tuple[Variable, Variable]:
    """Expressions for the least and the greatest value of `rv`: infinite for a family that is not listed."""
    op = rv.owner.op
    limits = _LIMITS[type(op)](*op.dist_params(rv.owner)) if type(op) in _LIMITS else (-np.inf, np.inf)
    return pt.as_tensor(limits[0]), pt.as_tensor(limits[1])


def get_angle_origin(lower: Array, upper: Array) -> float | None:
    """The lower bound, if all elements share one interval of width 2π."""
    if lower.size == 0 or not np.isfinite(lower).all() or np.ptp(lower) > 0:
        return None
    return float(lower.flat[0]) if np.all(np.abs(upper - lower - 2 * np.pi) <= _ANGLE_WIDTH_TOLERANCE) else None


def has_atoms(rv: Variable, model_variables: Collection[Variable]) -> bool:
    """Whether the real-valued `rv` takes some value with positive probability, given the other `model_variables`."""
    if isinstance(rv.owner.op, RandomVariable):
        return False

    def inline_definition(node: Any, inputs: list[Variable]) -> Sequence[Variable] | None:
        """PyMC derives the density of such a variable from the expression that defines it."""
        if not getattr(node.op, "inline_logprob", False):
            return None
        definition = node.op.fgraph.bind(dict(zip(node.op.fgraph.inputs, inputs, strict=True)))
        return rebuild(definition, remake=inline_definition)

    given = {other: other.type() for other in model_variables if other is not rv}
    (expression,) = rebuild([rv], given, remake=inline_definition)
    random = find_dependants([expression], find_generators([expression]))
    for node in toposort([expression]):
        output = node.outputs[-1]
        is_discrete = isinstance(node.op, RandomVariable) and not output.dtype.startswith("float")
        is_flattened = output in random and isinstance(get_scalar_op(output), _PIECEWISE_CONSTANT)
        if is_discrete or is_flattened or isinstance(node.op, _FAMILIES_WITH_ATOMS):
            return True
    return False
