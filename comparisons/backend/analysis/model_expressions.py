"""A model's variables, log density and Deterministics as expressions of a point."""

from collections.abc import Callable, Sequence
from functools import reduce
from math import prod
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pytensor.tensor as pt
from pymc.distributions import transforms
from pytensor.graph import Variable

from ....closed_form.validation import Array
from ...core.space import FreeVariable
from ..cache import graph_work
from ..model_graph import ModelGraph
from ..rewrites import get_wide_dtype, widen
from . import builders as build
from .expression import SIGMOID, Node, Op, sort_nodes
from .lowering import Lowering, Value, as_node

_SATURATING_COORDINATE = 800.0  # exp(-800) is 0 in float64, so an interval transform maps ±800 to its bounds
_GOLDEN_RATIO = 0.6180339887498949  # its multiples modulo 1 are distinct, and are no round numbers
_ELEMENTWISE_TRANSFORMS = (
    transforms.LogTransform,
    transforms.LogOddsTransform,
    transforms.IntervalTransform,
    transforms.LogExpM1,
)
# Transforms onto a convex set, with a log Jacobian that is concave in the constrained value.
_CONVEX_TRANSFORMS = (
    *_ELEMENTWISE_TRANSFORMS,
    transforms.SimplexTransform,
    transforms.ZeroSumTransform,
    transforms.Ordered,
)


class _WideGraphs:
    """A model's PyTensor graphs in 64 bits, in terms of each variable's coordinates and constrained value."""

    def __init__(self, graph: ModelGraph) -> None:
        def create_input(variable: Variable) -> Variable:
            return pt.tensor(dtype=get_wide_dtype(variable.dtype), shape=variable.type.shape)

        self.values = {name: create_input(value) for name, value in graph.values.items()}
        self.coordinates = {name: create_input(value) for name, value in graph.graphs.coordinates.items()}
        self.replacements = graph.wide_numbers | {graph.values[name]: value for name, value in self.values.items()}
        self.replacements |= {graph.graphs.coordinates[name]: value for name, value in self.coordinates.items()}
        outputs = [*graph.log_terms, *graph.get_expressions("backward")]
        self.prior, self.likelihood, self.log_jacobian, *backward = widen(outputs, self.replacements)
        self.backward = dict(zip(graph.graphs.roles["backward"], backward, strict=True))
        self.quantities: dict[str, Variable] = dict(self.values)


_wide_graphs: WeakKeyDictionary[ModelGraph, _WideGraphs] = WeakKeyDictionary()


def is_elementwise(transform: Any) -> bool:
    return transform is None or isinstance(transform, _ELEMENTWISE_TRANSFORMS)


class ModelExpressions:
    """The expressions of one model with its numbers.

    Args:
        numbers: The values of `graph.numbers`.
        limits: The least and greatest value of each coordinate. Shape (2, coordinate).
        terms: Whether the prior and whether the likelihood are part of the log density.

    Attributes:
        variables: Each free variable's constrained value.
        log_density: Without the Jacobian.
        null_set_operands: Where the user's own comparisons may change the density on a set of measure zero.
    """

    def __init__(self, graph: ModelGraph, numbers: Sequence[Any], limits: Array, terms: Sequence[bool]) -> None:
        self._graph, self._limits = graph, limits
        with graph_work():
            if graph not in _wide_graphs:
                _wide_graphs[graph] = _WideGraphs(graph)
        self._wide = _wide_graphs[graph]
        example_point = np.arange(1, limits.shape[1] + 1) * _GOLDEN_RATIO % 1
        example_point[graph.continuous_count :] = 0
        self._lowering = Lowering(np.clip(example_point, *limits))
        self._values: dict[Variable, Value] = dict(zip(graph.numbers, numbers, strict=True))

        self.variables: dict[str, Node] = {}
        for name in self._wide.backward:  # a transform may depend on earlier variables, which PyMC lists first
            self.variables[name] = self._values[self._wide.values[name]] = self._lower_variable(name, graph.free[name])
        outputs = [term for term, is_on in zip((self._wide.prior, self._wide.likelihood), terms, strict=True) if is_on]
        self.log_density = reduce(build.add, [self._lower_or_create_opaque(output, tuple) for output in outputs])
        operands = self._lowering.null_set_operands
        self.null_set_operands = list(operands) if operands and graph.has_user_comparisons else []
        self.log_jacobian = self._lower_or_create_opaque(self._wide.log_jacobian, tuple)

    def _lower(self, outputs: Sequence[Variable]) -> list[Node]:
        return [as_node(value) for value in self._lowering.lower(outputs, self._values)]

    def _lower_or_create_opaque(self, output: Variable, get_shape: Callable[[], tuple[int, ...]]) -> Node:
        """The whole output is opaque if an unknown operation fails at the example point, or a rule does not fit."""
        try:
            return self._lower([output])[0]
        except ArithmeticError, IndexError, TypeError, ValueError:
            return build.create_opaque(list(self.variables.values()), np.nan, get_shape())

    def lower_quantity(self, name: str, get_shape: Callable[[], tuple[int, ...]]) -> Node:
        with graph_work():
            if name not in self._wide.quantities:
                expressions = self._graph.get_quantity_expressions((name,))
                self._wide.quantities[name] = widen(expressions, self._wide.replacements)[0]
        node = self._lower_or_create_opaque(self._wide.quantities[name], get_shape)
        is_placeholder = node.op is Op.OPAQUE and node.shape != get_shape()  # its shape depends on the unknowns
        return build.create_opaque(node.inputs, np.nan, get_shape()) if is_placeholder else node

    def _create_coordinates(self, variable: FreeVariable) -> Node:
        indices = variable.coordinates.start + np.arange(prod(variable.coordinate_shape))
        indices = indices.reshape(variable.coordinate_shape)
        lower, upper = (np.asarray(limit[indices]) for limit in self._limits)
        return Node(
            Op.COORDINATE, (), indices, lower, upper, variable.discrete, variable.discrete, not variable.discrete
        )

    def _lower_interval_end(self, name: str, coordinates: Node, sign: int) -> Node:
        saturated = np.full(coordinates.shape, sign * _SATURATING_COORDINATE)
        values = self._values | {self._wide.coordinates[name]: saturated}
        return as_node(self._lowering.lower([self._wide.backward[name]], values)[0])

    def _lower_variable(self, name: str, variable: FreeVariable) -> Node:
        transform, coordinates = self._graph.graphs.transforms.get(name), self._create_coordinates(variable)
        value, bounds = None, (-np.inf, np.inf)
        ends: list[Node] = []
        if isinstance(transform, transforms.IntervalTransform):
            ends = [self._lower_interval_end(name, coordinates, sign) for sign in (-1, 1)]
            if not any(np.isinf(end.data).any() for end in ends if end.op is Op.CONSTANT):
                # PyMC's form, sigmoid(z) b + (1 - sigmoid(z)) a, has z twice, which makes its bounds far too wide.
                fraction = build.apply_function(SIGMOID, coordinates)
                value = build.add(ends[0], build.multiply(build.subtract(ends[1], ends[0]), fraction))
                bounds = ends[0].lower, ends[1].upper  # type: ignore[assignment]
        elif isinstance(transform, transforms.SimplexTransform):
            bounds = 0, 1
        self._values[self._wide.coordinates[name]] = coordinates
        value = value or self._lower([self._wide.backward[name]])[0]

        is_convex = transform is None or isinstance(transform, _CONVEX_TRANSFORMS)
        is_convex = is_convex and not any(node.op is Op.VARIABLE for node in sort_nodes([value]))
        lower, upper = np.asarray(np.maximum(value.lower, bounds[0])), np.asarray(np.minimum(value.upper, bounds[1]))
        is_piecewise = variable.discrete or (value.is_piecewise and not is_convex)
        node = Node(
            Op.VARIABLE,
            (value,),
            is_convex,
            lower,
            upper,
            is_piecewise,
            is_piecewise,
            value.is_continuous,
            value.is_opaque,
            may_vanish=value.may_vanish,
        )
        if ends:
            is_decreasing = build.is_constant(ends[1], -np.inf)  # with an upper bound alone, the value is b - exp(z)
            least, greatest = reversed(ends) if is_decreasing else ends
            self._lowering.add_ordering(least, node)
            self._lowering.add_ordering(node, greatest)
        return node
