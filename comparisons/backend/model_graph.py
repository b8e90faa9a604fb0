"""All that follows from a model's structure, whatever its numbers."""

from functools import cached_property
from math import prod

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.basic import conditional_logp
from pymc.logprob.transforms import IntervalTransform
from pymc.util import get_transformed_name
from pytensor.graph import Variable, clone_replace
from pytensor.graph.traversal import ancestors, toposort
from pytensor.scalar import LogicalComparison

from ...closed_form.validation import InputError
from ..core.space import FreeVariable
from .batch_program import BatchProgram
from .cache import graph_work
from .interpreter import Program
from .lifting import Lifted, freeze_leaf, lower_labelled
from .log_density_graph import split_log_density
from .provenance import are_library_defined
from .rewrites import (
    find_dependants,
    find_generators,
    fold_static_shape,
    get_wide_dtype,
    rebuild,
    replace_unbatchable_ops,
    stabilise,
    widen,
)
from .support import get_discrete_limits, has_atoms

MAX_UNKNOWNS = 5_000  # the mode search takes time cubic in their number
_SATURATING_COORDINATE = 800.0  # exp(-800) is 0 in float64, so an interval transform maps ±800 to its bounds


def _is_discrete(rv: Variable) -> bool:
    return not rv.dtype.startswith("float")


def _assign_positions(model: pm.Model) -> dict[str, FreeVariable]:
    """The position of each free variable in a point and in a constrained vector: first the continuous ones."""
    shapes = {v.name: v.type.shape for rv in model.free_RVs for v in (rv, model.rvs_to_values[rv])}
    if any(None in shape for shape in shapes.values()):
        shapes = {name: tuple(map(int, shape)) for name, shape in model.eval_rv_shapes().items()}
    positions, coordinate_count, constrained_count = {}, 0, 0
    for rv in sorted(model.free_RVs, key=_is_discrete):
        transform = model.rvs_to_transforms.get(rv)
        shape = shapes[rv.name]
        coordinate_shape = shapes[get_transformed_name(rv.name, transform)] if transform else shape
        coordinates = slice(coordinate_count, coordinate_count + prod(coordinate_shape))
        constrained = slice(constrained_count, constrained_count + prod(shape))
        positions[rv.name] = FreeVariable(shape, coordinate_shape, coordinates, constrained, _is_discrete(rv))
        coordinate_count, constrained_count = coordinates.stop, constrained.stop
    if coordinate_count > MAX_UNKNOWNS:
        raise InputError(f"model has {coordinate_count:,} unknowns; the limit is {MAX_UNKNOWNS:,}")
    return positions


def _require_densities(roles: dict[str, dict[str, Variable]]) -> None:
    """Each free variable must be integer-valued, or have a density with respect to Lebesgue measure."""
    variables = [*roles["free"].values(), *roles["observed"].values()]
    for name, rv in roles["free"].items():
        if rv.dtype.startswith("complex"):
            raise InputError(f"model: the free variable {name} is complex; declare its real and imaginary parts")
        if not _is_discrete(rv) and has_atoms(rv, variables):
            raise InputError(
                f"model: the free variable {name} is real-valued but has a point mass, as a censored, rounded or "
                "hurdle variable does; declare a continuous or a discrete variable and make this one a Deterministic"
            )


def _sum_terms(terms: list[Variable]) -> Variable:
    return pt.add(pt.constant(0.0, dtype="float64"), *(pt.sum(term) for term in terms))


def _split_complex(expression: Variable) -> Variable:
    """A complex expression as a real one with a last axis of length 2. Any other is unchanged."""
    if not expression.dtype.startswith("complex"):
        return expression
    return pt.stack([pt.real(expression), pt.imag(expression)], axis=-1)


class ModelGraph:
    """The graphs and programs of a model, over its `numbers`: its lifted parameters, then its observed data.

    Attributes:
        values: For each free variable, the input that stands for its constrained value.
        wide_numbers: Maps each number, in the type that the model gives it, to its 64-bit input in `numbers`.
        hoist: (*numbers) -> the inputs of `kernel`, which is the log density of a point.
        is_verified, is_differentiable, cost: Filled in by the first CompiledModel that needs them, since they take
            values for `numbers`. `cost` holds the operation count of a point and the size of its largest array.
    """

    def __init__(self, model: pm.Model, lifted: Lifted) -> None:
        self.graphs = graphs = lifted.graphs
        roles = graphs.roles
        _require_densities(roles)
        self.free = _assign_positions(model)
        self.coordinate_count = max(variable.coordinates.stop for variable in self.free.values())
        self.continuous_count = max((v.coordinates.stop for v in self.free.values() if not v.discrete), default=0)
        self.complex_names = frozenset(n for n, v in roles["deterministic"].items() if v.dtype.startswith("complex"))
        self.is_single_precision = any(
            rv.dtype in ("float16", "float32") for rv in [*roles["free"].values(), *roles["observed"].values()]
        )
        self.is_transformed = np.zeros(self.continuous_count, dtype=bool)
        for name in graphs.transforms:
            self.is_transformed[self.free[name].coordinates] = True

        self.values = {name: pt.tensor(dtype=roles["free"][name].dtype, shape=v.shape) for name, v in self.free.items()}
        data = {name: pt.tensor(dtype=v.dtype.name, shape=v.shape) for name, v in lifted.observed.items()}
        self._conditioned = {roles["free"][name]: value for name, value in self.values.items()}
        self._conditioned |= {roles["observed"][name]: value for name, value in data.items()}
        self.wide_numbers = {
            number: pt.tensor(dtype=get_wide_dtype(number.dtype), shape=number.type.shape)
            for number in [*graphs.parameters, *data.values()]
        }
        self.numbers = list(self.wide_numbers.values())
        self._z = pt.tensor(dtype="float64", shape=(self.continuous_count,))
        self._k = pt.tensor(dtype="int64", shape=(self.coordinate_count - self.continuous_count,))
        self._from_point = self._create_point_replacements()

        terms = stabilise(clone_replace(widen(self.log_terms, self._from_point)))
        if find_generators(terms):
            raise InputError("model: its log density is random (a minibatch, a Simulator or a .dist() used as a value)")
        self.hoist, self.kernel = split_log_density(self._z, self._k, self.numbers, terms)
        self._quantity_programs: dict[tuple[str, ...], BatchProgram] = {}
        self._simulation_programs: dict[tuple[tuple[str, ...], bool], Program] = {}
        self.is_verified = False
        self.is_differentiable: bool | None = None
        self.cost: tuple[int, int] | None = None

    @cached_property
    def has_user_comparisons(self) -> bool:
        """Whether the model itself may compare values. PyMC's own comparisons never raise a density on a null set."""
        roles = self.graphs.roles
        nodes = toposort(variable for role in ("free", "observed", "potential") for variable in roles[role].values())
        ops = [node.op for node in nodes]
        has_comparison = any(isinstance(getattr(op, "scalar_op", None), LogicalComparison) for op in ops)
        return has_comparison or not are_library_defined(ops)

    def get_expressions(self, role: str) -> list[Variable]:
        """The expressions of `graphs.roles[role]`, in terms of `values` and the keys of `wide_numbers`."""
        return rebuild(list(self.graphs.roles[role].values()), self._conditioned)

    @cached_property
    def log_terms(self) -> list[Variable]:
        """The log prior, the log likelihood and the log Jacobian, in the terms of `get_expressions`.

        The Jacobian also depends on `graphs.coordinates`.
        """
        logps = conditional_logp(self._conditioned, warn_rvs=False)
        prior = [logps.pop(value) for value in self.values.values()]
        likelihood = list(logps.values())
        # Only hints tell prior from likelihood. Without observed variables a potential plays the second part.
        (prior if likelihood else likelihood).extend(self.get_expressions("potential"))
        terms = [prior, likelihood, self.get_expressions("log_jacobian")]
        # A user's logp can bring in shared variables and labelled tensors that the model's own graph does not show.
        totals = lower_labelled([_sum_terms(group) for group in terms], {})
        return replace_unbatchable_ops(rebuild(totals, leaf=freeze_leaf))

    def _create_point_replacements(self) -> dict[Variable, Variable]:
        """Replacements that put a graph in terms of the point (z, k) and the 64-bit numbers."""
        replacements = dict(self.wide_numbers)
        for name, variable in self.free.items():
            source, offset = (self._k, self.continuous_count) if variable.discrete else (self._z, 0)
            start, stop = variable.coordinates.start - offset, variable.coordinates.stop - offset
            piece = source[start:stop].reshape(variable.coordinate_shape) if variable.shape else source[start]
            replacements[self.graphs.coordinates[name]] = piece
        # A transform may depend on earlier variables, which PyMC lists first.
        for name, backward in zip(self.graphs.roles["backward"], self.get_expressions("backward"), strict=True):
            replacements[self.values[name]] = widen([backward], replacements)[0]
        return replacements

    def get_quantity_expressions(self, names: tuple[str, ...]) -> list[Variable]:
        """The named free variables and Deterministics, in terms of `values` and the keys of `wide_numbers`.

        A complex one is real, with a last axis of length 2.
        """
        expressions = self.graphs.roles["free"] | self.graphs.roles["deterministic"]
        return replace_unbatchable_ops(rebuild([_split_complex(expressions[n]) for n in names], self._conditioned))

    def get_quantity_program(self, names: tuple[str, ...]) -> BatchProgram:
        """(z, k, *numbers) -> the named free variables and Deterministics, for a batch of points."""
        if names not in self._quantity_programs:
            with graph_work():
                outputs = widen(self.get_quantity_expressions(names), self._from_point)
                for name, output in zip(names, outputs, strict=True):
                    if find_generators([output]):
                        raise InputError(f"{name} is random even given the free variables; it cannot be checked")
                self._quantity_programs[names] = BatchProgram([self._z, self._k], self.numbers, outputs)
        return self._quantity_programs[names]

    @cached_property
    def unconstrain(self) -> BatchProgram:
        """(*constrained values, *numbers) -> the coordinates of each free variable, for a batch."""
        with graph_work():
            values = {v: pt.tensor(dtype=get_wide_dtype(v.dtype), shape=v.type.shape) for v in self.values.values()}
            forward = dict(zip(self.graphs.roles["forward"], self.get_expressions("forward"), strict=True))
            outputs = widen([forward[name] for name in self.free], self.wide_numbers | values)
            return BatchProgram(list(values.values()), self.numbers, outputs)

    def get_simulation_program(self, names: tuple[str, ...], *, lenient: bool) -> Program:
        """(*generators, *parameters) -> one joint prior draw of the named variables."""
        if (names, lenient) not in self._simulation_programs:
            with graph_work():
                roles = self.graphs.roles
                expressions = roles["free"] | roles["observed"] | roles["deterministic"]
                inputs = [*self.graphs.generators, *self.graphs.parameters]
                self._simulation_programs[names, lenient] = Program(
                    inputs, [_split_complex(expressions[n]) for n in names], lenient=lenient
                )
        return self._simulation_programs[names, lenient]

    def _find_parameter_indices(self, outputs: list[Variable]) -> list[int]:
        used = set(ancestors(outputs))
        return [index for index, parameter in enumerate(self.graphs.parameters) if parameter in used]

    @cached_property
    def generative(self) -> list[int]:
        """The parameters that the prior or the likelihood depends on."""
        return self._find_parameter_indices(
            [*self.graphs.roles["free"].values(), *self.graphs.roles["observed"].values()]
        )

    @cached_property
    def interval_bounds(self) -> list[int]:
        """The parameters that only an interval transform depends on."""
        names = [name for name, transform in self.graphs.transforms.items() if isinstance(transform, IntervalTransform)]
        return sorted(
            set(self._find_parameter_indices([self.graphs.roles["forward"][name] for name in names]))
            - set(self.generative)
        )

    def _is_fixed(self, expression: Variable) -> bool:
        """Whether `expression` depends on the parameters alone."""
        return expression not in find_dependants([expression], [*self._conditioned, *self.graphs.generators])

    def _create_parameter_program(self, outputs: list[Variable]) -> Program:
        parameters = {parameter: self.wide_numbers[parameter] for parameter in self.graphs.parameters}
        return Program(list(parameters.values()), widen(outputs, parameters))

    @cached_property
    def discrete_limits(self) -> tuple[list[str], Program]:
        """The discrete variables, and (*64-bit parameters) -> the least and the greatest value of each in turn.

        A limit that depends on another variable is infinite.
        """
        names = [name for name, variable in self.free.items() if variable.discrete]
        limits = []
        with graph_work():
            for name in names:
                pair = rebuild(get_discrete_limits(self.graphs.roles["free"][name]), remake=fold_static_shape)
                for limit, default in zip(pair, (-np.inf, np.inf), strict=True):
                    limits.append(limit if self._is_fixed(limit) else pt.constant(default))
            return names, self._create_parameter_program(limits)

    @cached_property
    def fixed_intervals(self) -> tuple[list[str], Program]:
        """The variables with fixed interval transforms, and (*64-bit parameters) -> both bounds of each in turn."""
        names, bounds = [], []
        with graph_work():
            for name, transform in self.graphs.transforms.items():
                backward = self.graphs.roles["backward"][name]
                if transform.name != "interval" or not self._is_fixed(backward):
                    continue
                names.append(name)
                z = self.graphs.coordinates[name]
                for end in (-_SATURATING_COORDINATE, _SATURATING_COORDINATE):
                    saturated = pt.constant(np.full(self.free[name].coordinate_shape, end, dtype=z.dtype))
                    bounds += rebuild([backward], {z: saturated})
            return names, self._create_parameter_program(bounds)
