"""Separate a model's structure from its numbers.

Two models that differ only in data or hyperparameters get the same key, and share all that is derived or
compiled. Every number is either an input or part of the key, and a model that runs a user's code has no key.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import Interval
from pytensor import scalar
from pytensor.compile import SharedVariable
from pytensor.compile.ops import ViewOp
from pytensor.graph import Apply, Constant, Variable, clone_replace, rewrite_graph
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor.basic import ARange, MakeVector
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.math import Dot
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.type import RandomType
from pytensor.xtensor.type import XTensorType, as_xtensor

from ...closed_form.validation import InputError
from .cache import compute_signature
from .interpreter import Program
from .jitter import find_jitters
from .rewrites import find_generators, fold_static_shape, is_tensor, rebuild, strip_dimshuffles

_ARITHMETIC = (Elemwise, DimShuffle, CAReduce, Dot, Blockwise, MakeVector)
_SIZE_INPUT_INDEX = 1  # the inputs of a RandomVariable are (rng, size, *parameters)


@dataclass(frozen=True)
class Graphs:
    """A model's expressions by role and name, in terms of its random variables and the inputs below."""

    roles: dict[str, dict[str, Variable]]
    parameters: list[Variable]
    generators: list[Variable]
    coordinates: dict[str, Variable]  # each free variable's unconstrained value
    transforms: dict[str, Any]
    jitter_indices: tuple[int, ...]  # of the parameters that are `pm.gp` jitters


@dataclass(frozen=True)
class Lifted:
    """A model's graphs, the values of their `parameters`, the data, and the cache key or None."""

    key: Hashable | None
    graphs: Graphs
    parameters: list[Any]
    observed: dict[str, Any]


def is_circular(transform: Any) -> bool:
    return getattr(transform, "name", None) == "circular"


def _create_angle_transform(rv: Variable) -> Any:
    """The replacement for a circular transform, under which the density would be periodic in z and so improper."""
    if is_tensor(rv):
        return Interval(-np.pi, np.pi)
    from pymc.dims.distributions.transforms import IntervalTransform  # loaded already if `rv` is labelled

    return IntervalTransform(-np.pi, np.pi)


def _collect_expressions(
    model: pm.Model,
) -> tuple[dict[str, dict[str, Variable]], dict[str, Variable], dict[str, Any]]:
    roles: dict[str, dict[str, Variable]] = {
        "free": {rv.name: rv for rv in model.free_RVs},
        "observed": {rv.name: rv for rv in model.observed_RVs},
        "potential": {term.name: term for term in model.potentials},
        "deterministic": {value.name: value for value in model.deterministics},
        "backward": {},
        "forward": {},
        "log_jacobian": {},
    }
    coordinates, transforms = {}, {}
    for name, rv in roles["free"].items():
        z = coordinates[name] = model.rvs_to_values[rv]
        transform = model.rvs_to_transforms.get(rv)
        if is_circular(transform):
            transform = _create_angle_transform(rv)
        if transform is None:
            roles["backward"][name], roles["forward"][name] = z, rv
            continue
        transforms[name] = transform
        roles["backward"][name] = transform.backward(z, *rv.owner.inputs)
        roles["forward"][name] = transform.forward(rv, *rv.owner.inputs)
        roles["log_jacobian"][name] = transform.log_jac_det(z, *rv.owner.inputs)
    return roles, coordinates, transforms


def _is_literal_use(node: Apply, index: int) -> bool:
    """Whether input `index` of `node` sets a shape or an index, or is a number that PyMC's rewrites must see."""
    op, variable = node.op, node.inputs[index]
    if isinstance(op, Elemwise):
        variable = strip_dimshuffles(variable)
        if not isinstance(variable, Constant) or variable.data.size != 1:
            return False
        match op.scalar_op:
            case scalar.Sub():
                return index == 0 and bool(variable.data == 1)
            case scalar.Pow():
                return index == 1
            case scalar.LogicalComparison():
                return bool(variable.data == 0)
        return False
    if isinstance(op, RandomVariable):
        return index == _SIZE_INPUT_INDEX or isinstance(op, pm.Interpolated.rv_type)
    if isinstance(op, _ARITHMETIC) or not is_tensor(variable):
        return False
    return isinstance(op, ARange) or not variable.dtype.startswith("float")


def _find_liftable_constants(outputs: Sequence[Variable]) -> list[Variable]:
    literals: set[Variable] = set()
    nodes = list(toposort(outputs))
    for node in reversed(nodes):
        is_random = any(isinstance(output.type, RandomType) for output in node.outputs)
        if not is_random and not literals.isdisjoint(node.outputs):
            literals.update(node.inputs)
        else:
            literals.update(v for index, v in enumerate(node.inputs) if _is_literal_use(node, index))
    leaves = dict.fromkeys(variable for node in nodes for variable in node.inputs)
    return [
        leaf
        for leaf in leaves
        if isinstance(leaf, Constant) and is_tensor(leaf) and leaf not in literals and not _is_unbounded(leaf)
    ]


def _is_unbounded(constant: Constant) -> bool:
    """PyMC recognises a missing bound by its being a constant infinity."""
    return bool(constant.data.size) and bool(np.isinf(constant.data).all())


def freeze_leaf(variable: Variable) -> Variable:
    """A constant with a copy of the current value, for a shared variable or an array that its owner could modify."""
    if isinstance(variable.type, RandomType):
        return variable
    if isinstance(variable, SharedVariable):
        value = variable.get_value()
        return pt.constant(value, dtype=variable.dtype) if is_tensor(variable) else variable.type.make_constant(value)
    if isinstance(variable, Constant) and isinstance(variable.type, pt.TensorType) and variable.ndim > 0:
        return variable.type.make_constant(variable.data.copy())
    return variable


def lower_labelled(outputs: list[Variable], coordinates: dict[str, Variable]) -> list[Variable]:
    """Turn the labelled tensors of `pymc.dims` into plain ones, and replace those in `coordinates` in place."""
    if not any(isinstance(variable.type, XTensorType) for variable in ancestors(outputs)):
        return outputs
    labelled = {}
    for name, z in coordinates.items():
        if not is_tensor(z):
            coordinates[name] = pt.tensor(dtype=z.type.dtype, shape=z.type.shape)
            labelled[z] = as_xtensor(coordinates[name], dims=z.type.dims)
    # A Deterministic wraps its value in a view, which has no lowering.
    outputs = rebuild(outputs, labelled, remake=lambda node, inputs: inputs if isinstance(node.op, ViewOp) else None)
    plain = [output.values if isinstance(output.type, XTensorType) else output for output in outputs]
    return list(rewrite_graph(clone_replace(plain), include=("lower_xtensor",), clone=False))


def _evaluate_observed(model: pm.Model) -> dict[str, Any]:
    expressions = {rv.name: model.rvs_to_values[rv] for rv in model.observed_RVs}
    for name, expression in expressions.items():
        if find_generators([expression]):
            raise InputError(f"model: the data of {name} are random, as with pm.Minibatch; observe the full data set")
    values = Program([], lower_labelled(list(expressions.values()), {}))()
    return {name: np.array(value) for name, value in zip(expressions, values, strict=True)}


def lift(model: pm.Model, *, keep_constants: bool = False) -> Lifted:
    """Replace the constants of `model` by inputs. With `keep_constants`, only its `pm.gp` jitters."""
    roles, coordinates, transforms = _collect_expressions(model)
    if not roles["free"]:
        raise InputError("model has no free variable, so it has no posterior")
    observed = _evaluate_observed(model)
    labels = [(role, name) for role, expressions in roles.items() for name in expressions]
    outputs = lower_labelled([roles[role][name] for role, name in labels], coordinates)
    jitters = find_jitters(outputs)
    outputs = rebuild(outputs, jitters, leaf=freeze_leaf, remake=fold_static_shape)

    constants = list(dict.fromkeys([*jitters.values(), *([] if keep_constants else _find_liftable_constants(outputs))]))
    generators = find_generators(outputs)
    inputs = {leaf: leaf.type() for leaf in [*constants, *generators]}
    outputs = rebuild(outputs, inputs)
    for (role, name), output in zip(labels, outputs, strict=True):
        roles[role][name] = output

    signature = compute_signature(outputs, [*inputs.values(), *coordinates.values()])
    key = (
        signature,
        tuple(labels),
        len(jitters),
        tuple(map(type, transforms.values())),
        tuple((value.shape, value.dtype) for value in observed.values()),
    )
    graphs = Graphs(
        roles,
        [inputs[constant] for constant in constants],
        [inputs[generator] for generator in generators],
        coordinates,
        transforms,
        tuple(range(len(jitters))),
    )
    return Lifted(None if signature is None else key, graphs, [constant.data for constant in constants], observed)
