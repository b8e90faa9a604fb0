"""Translates a PyTensor graph, with the values of its constants, into expressions.

An operation that has no rule here becomes an opaque node, about which nothing is proved.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.utils import CheckParameterValue
from pytensor.compile.builders import OpFromGraph
from pytensor.graph import Apply, Variable
from pytensor.graph.traversal import toposort
from pytensor.scan.op import Scan
from pytensor.tensor.elemwise import CAReduce, Elemwise

from ....closed_form.validation import Array
from ..interpreter import create_step, leaf_value
from . import builders as build
from . import tensor_rules
from .expression import ABS, COS, EXP, FLOOR, FUNCTIONS, LOG, SCALED_BESSEL, TRUNC, Node, Op, evaluate_nodes, sort_nodes

type Value = Any  # a Node if it depends on the unknowns, and otherwise what PyTensor would compute

_MAX_SCAN_NODES = 20_000  # operations in an unrolled loop; each costs about 0.1 ms to analyse
_MAX_PRODUCT_LENGTH = 64  # factors of a product that is unrolled
# PyMC tests identities such as sum(p) = 1 with `isclose`, whose tolerances lie in this range.
_ISCLOSE_TOLERANCES = (1e-10, 2e-5)
_ROUNDING_RESIDUAL = 1e-12  # an analytic function this small at an arbitrary point is identically zero
_EXAMPLE_FACTORS = np.array([1, -1, 3, -3])
_IDENTITY_OPS = frozenset(
    {"ViewOp", "DeepCopyOp", "SpecifyShape", "ScalarFromTensor", "TensorFromScalar", "CheckAndRaise", "Assert"}
    | {"ZeroGrad", "DisconnectedGrad", "SpecifyAssumptions"}
)


def _take_log(x: Node) -> Node:
    return build.apply_function(LOG, x)


def _take_exp(x: Node) -> Node:
    return build.apply_function(EXP, x)


def _take_sine(x: Node) -> Node:
    return build.apply_function(COS, build.shift(x, -np.pi / 2))


def _floor_divide(x: Node, y: Node) -> Node:
    return build.apply_function(FLOOR, build.divide(x, y))


def _raise_to_power(base: Node, exponent: Node) -> Node | None:
    if exponent.op is Op.CONSTANT:
        return build.raise_to_power(base, exponent.data)
    return _take_exp(build.multiply(exponent, _take_log(base))) if (base.lower >= 0).all() else None


def _is_nonzero(x: Node) -> Node:
    return build.logical_not(build.compare(Op.EQUAL, x, build.fill_like(x, 0)))


def _may_be_nan(x: Node) -> bool:
    """Whether a constant is NaN, or an operation is unknown or can get an argument outside its domain."""
    constants = (node.data for node in sort_nodes([x]) if node.op is Op.CONSTANT)
    return x.is_opaque or x.may_be_nan or any(np.isnan(constant).any() for constant in constants)


def _clip(x: Node, lower: Node, upper: Node) -> Node:
    """Where the bounds cross, PyTensor gives `lower` for x < lower and otherwise `upper`."""
    if (lower.upper <= upper.lower).all():
        return build.take_minimum(build.take_maximum(x, lower), upper)
    return build.switch(build.compare(Op.LESS, x, lower), lower, build.take_minimum(x, upper))


def _add_exponentials(*terms: Node) -> Node:
    starts = np.cumsum([0, *(term.size for term in terms)])
    indices = np.broadcast_arrays(*(build.list_indices(t, start) for t, start in zip(terms, starts, strict=False)))
    return build.reduce_axes(Op.LOGSUMEXP, build.gather(terms, np.stack(indices, axis=-1)), [-1])


def _take_log_softmax(x: Node, axes: Sequence[int] | None) -> Node:
    kept_shape = x.lower.sum(axis=None if axes is None else tuple(np.atleast_1d(axes)), keepdims=True).shape
    total = build.reduce_axes(Op.LOGSUMEXP, x, None if axes is None else np.atleast_1d(axes).tolist())
    return build.subtract(x, build.reshape(total, kept_shape))


_ELEMENTWISE_RULES: Mapping[str, Any] = {
    "Add": lambda *terms: reduce(build.add, terms),
    "Mul": lambda *factors: reduce(build.multiply, factors),
    "Sub": build.subtract,
    "Neg": build.negate,
    "TrueDiv": build.divide,
    "IntDiv": _floor_divide,
    "Mod": lambda x, y: build.subtract(x, build.multiply(y, _floor_divide(x, y))),
    "Pow": _raise_to_power,
    "Sqr": lambda x: build.raise_to_power(x, 2),
    "Sqrt": lambda x: build.raise_to_power(x, 0.5),
    "Reciprocal": lambda x: build.raise_to_power(x, -1),
    "Abs": build.take_absolute,
    "Maximum": build.take_maximum,
    "Minimum": build.take_minimum,
    "Clip": _clip,
    "Identity": lambda x: x,
    "Second": lambda x, y: build.broadcast(y, np.broadcast_shapes(x.shape, y.shape)),
    "Log1p": lambda x: _take_log(build.shift(x, 1)),
    "Log2": lambda x: build.scale(_take_log(x), 1 / np.log(2)),
    "Log10": lambda x: build.scale(_take_log(x), 1 / np.log(10)),
    "Expm1": lambda x: build.shift(_take_exp(x), -1),
    "Exp2": lambda x: _take_exp(build.scale(x, np.log(2))),
    "Sin": _take_sine,
    "Tan": lambda x: build.divide(_take_sine(x), build.apply_function(COS, x)),
    "RoundHalfAwayFromZero": lambda x: build.apply_function(FLOOR, build.shift(x, 0.5)),
    "IsNan": lambda x: None if _may_be_nan(x) else build.create_constant(np.zeros(x.shape)),
    "I0e": lambda x: build.apply_function(SCALED_BESSEL, build.take_absolute(x)),
    "IsInf": lambda x: build.compare(Op.EQUAL, build.take_absolute(x), build.fill_like(x, np.inf)),
    # PyTensor has these as composite operations.
    "XLogY": lambda x, y: build.multiply(x, _take_log(y)),
    "XLog1PY": lambda x, y: build.multiply(x, _take_log(build.shift(y, 1))),
    "LogAddExp": _add_exponentials,
}
_LOGICAL_RULES: Mapping[str, Any] = {
    "AND": lambda *terms: reduce(build.logical_and, terms),
    "OR": lambda *terms: reduce(build.logical_or, terms),
    "Invert": build.logical_not,
    "XOR": lambda x, y: build.logical_not(build.compare(Op.EQUAL, x, y)),
}
_steps: WeakKeyDictionary[Apply, Callable[..., Any]] = WeakKeyDictionary()


def _run_node(node: Apply, values: Sequence[Any]) -> Sequence[Any]:
    if node not in _steps:  # the step is built on a copy, since a value must not refer to its weak key
        copy = Apply(node.op, [variable.type() for variable in node.inputs], [out.type() for out in node.outputs])
        _steps[node] = create_step(copy, False)
    result = _steps[node](*values)
    return [result] if len(node.outputs) == 1 else result


def as_node(value: Value) -> Node:
    return value if isinstance(value, Node) else build.create_constant(value)


def _strip_broadcast(node: Node) -> Node:
    return node.inputs[0] if node.op is Op.GATHER and len(node.inputs) == node.inputs[0].size == 1 else node


def _may_coincide(x: Node, y: Node) -> bool:
    """Whether two nodes can be equal at a finite point. The bound of a transform is never reached."""
    constant, other = (x, y) if x.op is Op.CONSTANT else (y, x)
    if constant.op is not Op.CONSTANT:
        return bool(((x.lower < y.upper) & (y.lower < x.upper)).any())
    is_interior = (other.lower < constant.data) & (constant.data < other.upper)
    is_zero = (constant.data == 0) & (other.lower <= 0) & (other.upper >= 0) & (other.lower < other.upper)
    return bool((is_interior | (is_zero & other.may_vanish)).any())


def _is_analytic_sum(node: Node) -> bool:
    return not node.has_kinks and any(each.op is Op.SUM for each in sort_nodes([node]))


class Lowering:
    """Translates graphs for one model.

    Attributes:
        example_point: An arbitrary point, of shape (coordinate,). Unknown operations run there to give their shapes.
        null_set_operands: Of the comparisons that became constants, although they differ on a set of measure zero.
    """

    def __init__(self, example_point: Array) -> None:
        self.example_point = example_point
        self.null_set_operands: list[Node] = []
        self._orderings: set[tuple[Node, Node]] = set()
        self._variable_shaped: set[Node] = set()  # opaque nodes whose shape depends on the unknowns

    def add_ordering(self, x: Node, y: Node) -> None:
        """Record that a transform guarantees x < y."""
        self._orderings.add((_strip_broadcast(x), _strip_broadcast(y)))

    def lower(self, outputs: Sequence[Variable], values: dict[Variable, Value]) -> list[Value]:
        """The value of each output. `values` holds those of the inputs, and receives the intermediate ones."""

        def get_value(variable: Variable) -> Value:
            return values[variable] if variable in values else leaf_value(variable)

        for node in toposort(outputs, blockers=values):
            operands = [get_value(variable) for variable in node.inputs]
            if not any(isinstance(operand, Node) for operand in operands):
                results = _run_node(node, operands)
            else:
                results = self._apply_rule(node, operands) or self._create_opaque_nodes(node, operands)
            for variable, result in zip(node.outputs, results, strict=True):
                is_constant = isinstance(result, Node) and result.op is Op.CONSTANT
                values[variable] = result.data.astype(variable.type.dtype) if is_constant else result
        return [get_value(variable) for variable in outputs]

    def _evaluate_example(self, node: Node) -> Array:
        return evaluate_nodes(sort_nodes([node]), self.example_point[None])[node][0]

    def _evaluate_spread(self, node: Node) -> Array:
        """At several points, since a function that saturates is constant to rounding error on a half-line."""
        return evaluate_nodes(sort_nodes([node]), _EXAMPLE_FACTORS[:, None] * self.example_point)[node]

    def _create_opaque_nodes(self, node: Apply, operands: Sequence[Value]) -> list[Node]:
        examples, inputs, may_change_shape = [], [], False
        for variable, operand in zip(node.inputs, operands, strict=True):
            if not isinstance(operand, Node):
                examples.append(operand)
                continue
            inputs.append(operand)
            dtype = np.dtype(variable.type.dtype)
            examples.append(operand.data if operand.op is Op.OPAQUE else self._evaluate_example(operand).astype(dtype))
            may_change_shape |= dtype.kind in "biu" or operand in self._variable_shaped
        may_change_shape |= type(node.op).__name__ in ("Nonzero", "Unique", "ARange", "Scan")
        results = []
        for variable, example in zip(node.outputs, _run_node(node, examples), strict=True):
            is_tensor = type(variable.type) is pt.TensorType
            if is_tensor and not (may_change_shape and None in variable.type.shape):
                results.append(build.create_opaque(inputs, example, example.shape, is_boolean=variable.dtype == "bool"))
            else:
                results.append(build.create_opaque(inputs, example, ()))
                self._variable_shaped.add(results[-1])
        return results

    def _apply_rule(self, node: Apply, operands: list[Value]) -> Sequence[Value] | None:
        """The node's outputs, or None if no rule applies."""
        op, name = node.op, type(node.op).__name__
        is_complex = any(getattr(v.type, "dtype", "").startswith("complex") for v in (*node.inputs, *node.outputs))
        if is_complex or any(isinstance(operand, Node) and operand in self._variable_shaped for operand in operands):
            return None
        result: Value
        if isinstance(op, Elemwise):
            result = self._lower_elementwise(node, [as_node(operand) for operand in operands])
        elif isinstance(op, CAReduce):
            result = _lower_reduction(node, operands[0])
        elif isinstance(op, CheckParameterValue):
            result = as_node(operands[0])
            for condition in map(as_node, operands[1:]):
                condition = build.reshape(condition, (1,) * len(result.shape))
                result = build.switch(condition, result, build.fill_like(result, -np.inf))
        elif name in _IDENTITY_OPS:
            result = operands[0]
        elif name == "IfElse":
            return self._lower_branches(operands)
        elif isinstance(op, OpFromGraph):
            return self._lower_composite(op, operands)
        elif isinstance(op, Scan):
            return self._unroll_scan(op, operands)
        else:
            return tensor_rules.lower_tensor_op(node, operands)
        return None if result is None else [result]

    def _lower_branches(self, operands: list[Value]) -> list[Node] | None:
        condition, *branches = map(as_node, operands)
        pairs = list(zip(branches[: len(branches) // 2], branches[len(branches) // 2 :], strict=True))
        if any(x.shape != y.shape for x, y in pairs):
            return None
        return [build.switch(build.reshape(_is_nonzero(condition), (1,) * len(x.shape)), x, y) for x, y in pairs]

    def _lower_composite(self, op: OpFromGraph, operands: list[Value]) -> Sequence[Value]:
        name = type(op).__name__
        if name in _ELEMENTWISE_RULES:
            nodes = [as_node(operand) for operand in operands]
            ndim = max(len(node.shape) for node in nodes)
            return [
                _ELEMENTWISE_RULES[name](*(build.reshape(n, (1,) * (ndim - len(n.shape)) + n.shape) for n in nodes))
            ]
        if name == "LogSumExp":
            return [build.reduce_axes(Op.LOGSUMEXP, operands[0], op.axis)]
        if name in ("Softmax", "LogSoftmax"):
            # The result is at most 0, which the bounds on a difference do not show.
            logarithm = _take_log_softmax(operands[0], op.axis)
            logarithm = build.assume_range(logarithm, -np.inf, 0)
            return [logarithm if name == "LogSoftmax" else _take_exp(logarithm)]
        return self.lower(op.inner_outputs, dict(zip(op.inner_inputs, operands, strict=True)))

    def _lower_elementwise(self, node: Apply, operands: list[Node]) -> Node | None:
        name, dtype = type(node.op.scalar_op).__name__, np.dtype(node.outputs[0].dtype)
        first, first_dtype = operands[0], np.dtype(node.inputs[0].dtype)
        if name in FUNCTIONS:
            return build.apply_function(FUNCTIONS[name], first)
        if name in ("LT", "LE", "EQ"):
            return self._compare({"LT": Op.LESS, "LE": Op.LESS_EQUAL, "EQ": Op.EQUAL}[name], *operands)
        if name in ("GT", "GE"):
            return self._compare(Op.LESS if name == "GT" else Op.LESS_EQUAL, operands[1], first)
        if name == "NEQ":
            return build.logical_not(self._compare(Op.EQUAL, *operands))
        if name == "Switch":
            return build.switch(first if first_dtype.kind == "b" else _is_nonzero(first), *operands[1:])
        if name == "Cast":
            if dtype.kind == "b":
                return first if first_dtype.kind == "b" else _is_nonzero(first)
            return build.apply_function(TRUNC, first) if dtype.kind in "iu" and first_dtype.kind == "f" else first
        if dtype.kind == "b":  # on truth values, PyTensor's sum and product are "or" and "and"
            name = {"Add": "OR", "Mul": "AND"}.get(name, name)
        if name in _LOGICAL_RULES:
            are_truth_values = all(((x.lower >= 0) & (x.upper <= 1)).all() for x in operands)
            is_logical = dtype.kind == "b" or (are_truth_values and name != "Invert")
            return _LOGICAL_RULES[name](*operands) if is_logical else None
        return _ELEMENTWISE_RULES[name](*operands) if name in _ELEMENTWISE_RULES else None

    def _compare(self, op: Op, x: Node, y: Node) -> Node:
        node = self._simplify_comparison(op, x, y)
        if node.op is Op.CONSTANT and self._ignores_null_set(op, x, y, node.data):
            self.null_set_operands += [x, y]
        return node

    def _ignores_null_set(self, op: Op, x: Node, y: Node, result: Array) -> bool:
        """Whether the constant `result` of a comparison can be wrong where x = y."""
        if not _may_coincide(x, y):
            return False
        if op is Op.EQUAL:
            return not result.all()
        is_ordered = self._is_known_less(x, y) or self._is_known_less(y, x)
        return not is_ordered and build.create_node(op, x, y).op is not Op.CONSTANT

    def _is_known_less(self, x: Node, y: Node) -> bool:
        return (_strip_broadcast(x), _strip_broadcast(y)) in self._orderings

    def _simplify_comparison(self, op: Op, x: Node, y: Node) -> Node:
        """`build.compare`, and the cases that need a transform's guarantee or an identity between functions."""
        node = build.compare(op, x, y)
        if node.op is Op.CONSTANT or x.is_piecewise or y.is_piecewise or x.may_be_nan or y.may_be_nan:
            return node
        if op is Op.EQUAL:  # two analytic functions are equal either everywhere or almost nowhere
            values = self._evaluate_spread(node)
            is_constant = not (x.has_kinks or y.has_kinks) and (values == values[0]).all()
            return build.create_constant(values[0]) if is_constant else node
        if (is_less := self._is_known_less(x, y)) or self._is_known_less(y, x):
            return build.create_constant(np.full(node.shape, is_less))
        if (absolute := _strip_broadcast(x)).data is ABS and _is_analytic_sum(absolute.inputs[0]):
            residual, tolerance = self._evaluate_spread(x), self._evaluate_example(y)
            is_isclose = ((tolerance >= _ISCLOSE_TOLERANCES[0]) & (tolerance <= _ISCLOSE_TOLERANCES[1])).all()
            if is_isclose and (residual <= _ROUNDING_RESIDUAL).all():
                return build.create_constant(np.ones(node.shape))
        return node

    def _unroll_scan(self, op: Scan, operands: list[Value]) -> list[Node] | None:
        """Each recurrent output is a buffer that starts with its initial values. Step t writes entry t + depth."""
        info, step_count = op.info, operands[0]
        if isinstance(step_count, Node) or info.as_while or info.n_mit_mot or info.n_untraced_sit_sot:
            return None
        if not 0 < step_count * len(list(toposort(op.inner_outputs))) <= _MAX_SCAN_NODES:
            return None
        all_taps = [*info.mit_sot_in_slices, *info.sit_sot_in_slices]
        depths = [-min(taps) for taps in all_taps]
        buffers = [as_node(buffer) for buffer in (*op.outer_mitsot(operands), *op.outer_sitsot(operands))]
        lengths = [*(buffer.shape[0] for buffer in buffers), *map(int, op.outer_nitsot(operands))]
        histories = [
            [tensor_rules.take_row(b, t) for t in range(depth)] for b, depth in zip(buffers, depths, strict=True)
        ]
        histories += [[] for _ in range(info.n_nit_sot)]
        for t in range(step_count):
            rows = [tensor_rules.take_row(as_node(sequence), t) for sequence in op.outer_seqs(operands)]
            rows += [history[tap] for history, taps in zip(histories, all_taps, strict=False) for tap in taps]
            inputs = {
                variable: row.data.astype(variable.dtype) if row.op is Op.CONSTANT else row
                for variable, row in zip(op.inner_inputs, rows, strict=False)
            }
            inputs |= zip(op.inner_non_seqs(op.inner_inputs), op.outer_non_seqs(operands), strict=True)
            for history, output in zip(histories, self.lower(op.inner_outputs, inputs), strict=True):
                history.append(as_node(output))
        if any(len(history) != length for history, length in zip(histories, lengths, strict=True)):
            return None
        return [tensor_rules.stack_rows(history) for history in histories]


def _lower_reduction(node: Apply, x: Node) -> Node | None:
    name, axes = type(node.op.scalar_op).__name__, node.op.axis
    if name == "Add":
        return build.reduce_axes(Op.SUM, x, axes)
    if name == "Maximum":
        return build.reduce_axes(Op.MAX, x, axes)
    if name == "Minimum":
        return build.negate(build.reduce_axes(Op.MAX, build.negate(x), axes))
    if name in ("AND", "OR"):
        x = x if node.inputs[0].dtype == "bool" else _is_nonzero(x)
        if name == "AND":
            return build.reduce_axes(Op.ALL, x, axes)
        return build.logical_not(build.reduce_axes(Op.ALL, build.logical_not(x), axes))
    if name == "Mul":
        axes = list(range(len(x.shape)) if axes is None else axes)
        indices = np.moveaxis(build.list_indices(x), axes, range(len(axes)))
        factors = indices.reshape(-1, *indices.shape[len(axes) :])
        if 0 < len(factors) <= _MAX_PRODUCT_LENGTH:
            return reduce(build.multiply, [build.gather([x], factor) for factor in factors])
    return None
