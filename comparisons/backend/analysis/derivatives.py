"""Reverse-mode differentiation of expressions, on the smooth piece that each non-smooth operation has selected.

Source: Griewank and Walther, Evaluating Derivatives (2008), chapters 3 and 14.
"""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from scipy import sparse, special

from ....closed_form.validation import Array
from .expression import ABS, FUNCTIONS, SCALED_BESSEL, Function, Node, Op

_ERF_SLOPE = 2 / np.sqrt(np.pi)
_SLOPES_BY_NAME: Mapping[str, Callable[[Array, Array], Array]] = {  # f'(x), from x and y = f(x)
    "Exp": lambda _, y: y,
    "Log": lambda x, _: 1 / x,
    "Cos": lambda x, _: -np.sin(x),
    "Sigmoid": lambda x, y: y * special.expit(-x),
    "Softplus": lambda x, _: special.expit(x),
    "Log1mexp": lambda x, _: -1 / np.expm1(-x),
    "Tanh": lambda x, _: np.cosh(x) ** -2.0,
    "ArcTan": lambda x, _: 1 / (1 + x**2),
    "Erf": lambda x, _: _ERF_SLOPE * np.exp(-(x**2)),
    "Erfc": lambda x, _: -_ERF_SLOPE * np.exp(-(x**2)),
    "Erfcx": lambda x, y: 2 * x * y - _ERF_SLOPE,
    "Erfinv": lambda _, y: np.exp(y**2) / _ERF_SLOPE,
    "Erfcinv": lambda _, y: -np.exp(y**2) / _ERF_SLOPE,
    "Sinh": lambda x, _: np.cosh(x),
    "ArcSinh": lambda x, _: 1 / np.hypot(1, x),
    "ArcSin": lambda x, _: (1 - x**2) ** -0.5,
    "ArcCos": lambda x, _: -((1 - x**2) ** -0.5),
    "ArcTanh": lambda x, _: 1 / (1 - x**2),
    "Cosh": lambda x, _: np.sinh(x),
    "I0": lambda x, _: special.i1(x),
    "GammaLn": lambda x, _: special.digamma(x),
}
_SLOPES: Mapping[Function, Callable[[Array, Array], Array]] = {
    SCALED_BESSEL: lambda x, y: special.i1e(x) - y,
    **{FUNCTIONS[name]: slope for name, slope in _SLOPES_BY_NAME.items()},
}


def is_kink(node: Node) -> bool:
    """Whether `node` is the greatest of several expressions."""
    return node.op in (Op.MAXIMUM, Op.MAX) or (node.op is Op.FUNCTION and node.data is ABS)


def select_piece(node: Node, operands: Sequence[Array]) -> list[Array]:
    """The partial derivatives of a kink with respect to each operand. A tie selects the first piece."""
    if node.op is Op.MAXIMUM:
        return [1.0 * (operands[0] >= operands[1]), 1.0 * (operands[0] < operands[1])]
    if node.op is Op.FUNCTION:
        return [np.where(operands[0] >= 0, 1.0, -1.0)]
    last_axes = range(-len(node.data), 0)
    moved = np.moveaxis(operands[0], node.data, last_axes)
    flat = moved.reshape(*moved.shape[: -len(node.data)], -1)
    is_selected = np.arange(flat.shape[-1]) == flat.argmax(axis=-1, keepdims=True)
    return [np.moveaxis(1.0 * is_selected.reshape(moved.shape), last_axes, node.data)]


def _compute_partials(node: Node, value: Array, operands: Sequence[Array]) -> Sequence[Array | float]:
    """Of an elementwise operation or a reduction. An operand without an entry has the derivative 0."""
    match node.op:
        case Op.VARIABLE | Op.RESTRICT | Op.SUM:
            return [1.0]
        case Op.ADD:
            return [1.0, 1.0]
        case Op.MULTIPLY:
            return operands[::-1]
        case Op.POWER:
            return [np.where(node.data == 0, 0, node.data * operands[0] ** (node.data - 1))]
        case Op.FUNCTION if not node.data.is_step:
            return [_SLOPES[node.data](operands[0], value)]
        case Op.SWITCH:
            return [0.0, 1.0 * (operands[0] != 0), 1.0 * (operands[0] == 0)]
        case Op.LOGSUMEXP:
            return [np.exp(operands[0] - np.expand_dims(value, node.data))]
    return []


def scatter_add(adjoint: Array, indices: Array, size: int) -> Array:
    """The transpose of a gather: sums `adjoint` (batch, *indices.shape) by index. Shape (batch, size)."""
    matrix = sparse.csr_array(
        (np.ones(indices.size), indices.ravel() % size, np.arange(indices.size + 1)), (indices.size, size)
    )
    return adjoint.reshape(len(adjoint), -1) @ matrix


def pull_back(node: Node, adjoint: Array, values: Mapping[Node, Array], piece: Sequence[Array] | None) -> list[Array]:
    """The contribution of `adjoint` (batch, *node.shape) to the adjoints of the first inputs of `node`.

    Args:
        values: Of all nodes, with a leading axis of length batch or 1.
        piece: For a kink, the result of `select_piece`.
    """
    operands = [values[operand] for operand in node.inputs]
    if node.op is Op.GATHER:
        ends = np.cumsum([source.size for source in node.inputs])
        parts = np.split(scatter_add(adjoint, node.data, ends[-1]), ends[:-1], axis=1)
        return [part.reshape(len(part), *source.shape) for source, part in zip(node.inputs, parts, strict=True)]
    if node.op is Op.MATMUL:
        contributions = [node.data.swapaxes(-1, -2) @ adjoint]
    elif node.op is Op.LOOKUP:
        length = operands[0].shape[-1]
        contributions = [adjoint[..., None] * (np.arange(length) == operands[1][..., None] % length)]
    else:
        if node.op in (Op.SUM, Op.MAX, Op.LOGSUMEXP):
            adjoint = np.broadcast_to(np.expand_dims(adjoint, node.data), (len(adjoint), *node.inputs[0].shape))
        partials = piece or _compute_partials(node, values[node], operands)
        # A branch that is not selected may have an infinite or NaN derivative.
        contributions = [
            adjoint * each if np.isfinite(each).all() else np.where(adjoint == 0, 0, adjoint * each)
            for each in partials
        ]
    return [
        each.sum(axis=tuple(i for i in range(-len(source.shape), 0) if source.shape[i] == 1), keepdims=True)
        for source, each in zip(node.inputs, contributions, strict=False)
    ]
