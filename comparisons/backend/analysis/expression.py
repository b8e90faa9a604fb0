"""The expression language of the analysis, and its evaluation at points."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from math import prod
from typing import Any, Literal

import numpy as np
from scipy import special

from ....closed_form.validation import Array


class Op(Enum):
    """The operations. Truth values are 0 and 1. Elementwise operands have the same number of axes."""

    CONSTANT = auto()  # data: the value
    COORDINATE = auto()  # data: the index in a point of each element
    VARIABLE = auto()  # its input, which is a free variable's constrained value; data: whether its range is convex
    OPAQUE = auto()  # an operation that the analysis does not know; data: its value at the example point
    GATHER = auto()  # data: indices into the concatenation of the flattened inputs
    LOOKUP = auto()  # inputs[0][..., inputs[1]]
    MATMUL = auto()  # data @ input, for a constant matrix or stack of matrices
    ADD = auto()
    MULTIPLY = auto()  # with 0 × ∞ = 0
    POWER = auto()  # data: the constant exponents
    FUNCTION = auto()  # data: a `Function`
    MAXIMUM = auto()
    SWITCH = auto()
    LESS = auto()
    LESS_EQUAL = auto()
    EQUAL = auto()
    NOT = auto()
    AND = auto()
    REQUIRE = auto()  # 0 where its input is true, and otherwise -∞
    RESTRICT = auto()  # inputs[0] + inputs[1], where the second is 0 or -∞ and overrides a NaN in the first
    SUM = auto()  # data, for this and the following reductions: the axes, counted from the end
    MAX = auto()
    ALL = auto()
    LOGSUMEXP = auto()


COMPARISONS = frozenset({Op.LESS, Op.LESS_EQUAL, Op.EQUAL})
REDUCTIONS = frozenset({Op.SUM, Op.MAX, Op.ALL, Op.LOGSUMEXP})


@dataclass(frozen=True)
class Function:
    """A function of one number, with the facts that the analyses use.

    Attributes:
        trend: "unimodal" decreases up to `minimum_at` and increases after it.
        domain: Outside this interval the function is NaN or has poles.
        is_step: It is piecewise constant.
        saturates: It changes from one asymptote to another within a few units of 0.
    """

    evaluate: Callable[[Array], Array]
    trend: Literal["increasing", "decreasing", "unimodal", "periodic"]
    curvature: Literal["convex", "concave", "mixed"] = "mixed"
    domain: tuple[float, float] = (-np.inf, np.inf)
    minimum_at: float = 0.0
    is_step: bool = False
    saturates: bool = False
    is_log_concave: bool = False


_GAMMA_MINIMUM = 1.4616321449683623  # the positive root of the digamma function

EXP = Function(np.exp, "increasing", "convex")
LOG = Function(np.log, "increasing", "concave", (0, np.inf))
ABS = Function(np.abs, "unimodal", "convex")
COS = Function(np.cos, "periodic")
FLOOR = Function(np.floor, "increasing", is_step=True)
TRUNC = Function(np.trunc, "increasing", is_step=True)
SIGMOID = Function(special.expit, "increasing", saturates=True, is_log_concave=True)
SCALED_BESSEL = Function(special.i0e, "decreasing", "convex", (0, np.inf))  # exp(-x) I0(x)
FUNCTIONS = {  # by the name of PyTensor's scalar operation
    "Exp": EXP,
    "Log": LOG,
    "Cos": COS,
    "Floor": FLOOR,
    "Trunc": TRUNC,
    "Sigmoid": SIGMOID,
    "Ceil": Function(np.ceil, "increasing", is_step=True),
    "RoundHalfToEven": Function(np.rint, "increasing", is_step=True),
    "Sign": Function(np.sign, "increasing", is_step=True),
    "Softplus": Function(lambda x: np.logaddexp(0, x), "increasing", "convex", saturates=True),
    "Log1mexp": Function(lambda x: np.log(-np.expm1(x)), "decreasing", "concave", (-np.inf, 0)),
    "Tanh": Function(np.tanh, "increasing", saturates=True),
    "ArcTan": Function(np.arctan, "increasing", saturates=True),
    "Erf": Function(special.erf, "increasing", saturates=True),
    "Erfc": Function(special.erfc, "decreasing", saturates=True, is_log_concave=True),
    "Erfcx": Function(special.erfcx, "decreasing", "convex"),
    "Erfinv": Function(special.erfinv, "increasing", domain=(-1, 1)),
    "Erfcinv": Function(special.erfcinv, "decreasing", domain=(0, 2)),
    "Sinh": Function(np.sinh, "increasing"),
    "ArcSinh": Function(np.arcsinh, "increasing", saturates=True),
    "ArcSin": Function(np.arcsin, "increasing", domain=(-1, 1)),
    "ArcCos": Function(np.arccos, "decreasing", domain=(-1, 1)),
    "ArcTanh": Function(np.arctanh, "increasing", domain=(-1, 1)),
    "Cosh": Function(np.cosh, "unimodal", "convex"),
    "I0": Function(special.i0, "unimodal", "convex"),
    "GammaLn": Function(special.gammaln, "unimodal", "convex", (0, np.inf), _GAMMA_MINIMUM),
}


@dataclass(frozen=True, eq=False, slots=True)
class Node:
    """One array-valued expression.

    Attributes:
        lower, upper: Bounds on each element over the whole parameter space. They have the node's shape.
        is_piecewise: It depends on a discrete unknown or a non-analytic operation.
        has_atoms: An element that is not constant may still take one value on a set of positive measure.
        has_kinks: It depends on a continuous function that is not analytic everywhere, such as abs.
        may_vanish: It may be 0 at a finite point. An exponential is not, although its lower bound is 0.
        may_be_nan: An operation on which it depends can get an argument outside its domain.
        is_continuous: It depends on a continuous coordinate.
        is_opaque: It depends on an unknown operation, so it cannot be evaluated or bounded.
    """

    op: Op
    inputs: tuple[Node, ...]
    data: Any
    lower: Array
    upper: Array
    is_piecewise: bool = False
    has_atoms: bool = False
    is_continuous: bool = False
    is_opaque: bool = False
    has_kinks: bool = False
    may_vanish: bool = True
    may_be_nan: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        return self.lower.shape

    @property
    def size(self) -> int:
        return self.lower.size


def sort_nodes(outputs: Iterable[Node], stop: Collection[Node] = ()) -> list[Node]:
    """`outputs` and their ancestors, each after its inputs. Nodes in `stop` are neither listed nor traversed."""
    ordered: dict[Node, None] = {}
    stack = [(node, False) for node in outputs]
    while stack:
        node, is_expanded = stack.pop()
        if is_expanded:
            ordered[node] = None
        elif node not in ordered and node not in stop:
            stack.append((node, True))
            stack.extend((operand, False) for operand in node.inputs)
    return list(ordered)


def gather_batch(operands: Sequence[Array], indices: Array) -> Array:
    """`Op.GATHER` on arrays with one leading batch axis, whose length may be 1 in some operands."""
    flat = [operand.reshape(len(operand), prod(operand.shape[1:])) for operand in operands]
    if len(flat) == 1:
        return flat[0][:, indices]
    batch_size = max(map(len, flat))
    return np.concatenate([np.broadcast_to(part, (batch_size, part.shape[1])) for part in flat], axis=1)[:, indices]


def look_up_batch(table: Array, indices: Array) -> Array:
    """`Op.LOOKUP`. An index that is out of range gives NaN."""
    length = table.shape[-1]
    is_valid = (indices >= -length) & (indices < length)
    selected = np.take_along_axis(table, np.where(is_valid, indices, 0).astype(int)[..., None], axis=-1)[..., 0]
    return np.where(is_valid, selected, np.nan)


_EVALUATORS: Mapping[Op, Callable[..., Array]] = {
    Op.VARIABLE: lambda _, x: x,
    Op.GATHER: lambda indices, *operands: gather_batch(operands, indices),
    Op.LOOKUP: lambda _, table, indices: look_up_batch(table, indices),
    Op.MATMUL: np.matmul,
    Op.ADD: lambda _, x, y: x + y,
    Op.MULTIPLY: lambda _, x, y: np.where((x == 0) | (y == 0), 0, x * y),
    Op.POWER: lambda exponents, x: x**exponents,
    Op.FUNCTION: lambda function, x: function.evaluate(x),
    Op.MAXIMUM: lambda _, x, y: np.maximum(x, y),
    Op.SWITCH: lambda _, condition, x, y: np.where(condition != 0, x, y),
    Op.LESS: lambda _, x, y: (x < y).astype(float),
    Op.LESS_EQUAL: lambda _, x, y: (x <= y).astype(float),
    Op.EQUAL: lambda _, x, y: (x == y).astype(float),
    Op.NOT: lambda _, x: 1 - x,
    Op.AND: lambda _, x, y: np.minimum(x, y),
    Op.REQUIRE: lambda _, x: np.where(x, 0, -np.inf),
    Op.RESTRICT: lambda _, x, penalty: np.where(penalty < 0, -np.inf, x),
    Op.SUM: lambda axes, x: x.sum(axis=axes),
    Op.MAX: lambda axes, x: x.max(axis=axes, initial=-np.inf),
    Op.ALL: lambda axes, x: x.min(axis=axes, initial=1),
    Op.LOGSUMEXP: lambda axes, x: np.logaddexp.reduce(x, axis=axes),
}


def apply_op(op: Op, data: Any, operands: Sequence[Array]) -> Array:
    """One operation on operands that have a leading batch axis."""
    return _EVALUATORS[op](data, *operands)


def evaluate_nodes(nodes: Sequence[Node], points: Array) -> dict[Node, Array]:
    """The value of each of the sorted `nodes` at `points`, of shape (batch, coordinate).

    Each value has a leading axis of length batch, or 1 if it is constant. An opaque node keeps its example value.
    """
    values: dict[Node, Array] = {}
    for node in nodes:
        if node.op is Op.COORDINATE:
            values[node] = points[:, node.data]
        elif node.op is Op.CONSTANT:
            values[node] = node.data[None]
        elif node.op is Op.OPAQUE:
            is_real_array = np.shape(node.data) == node.shape and np.asarray(node.data).dtype.kind in "biuf"
            values[node] = np.asarray(node.data if is_real_array else np.full(node.shape, np.nan), dtype=float)[None]
        else:
            values[node] = apply_op(node.op, node.data, [values[operand] for operand in node.inputs])
    return values
