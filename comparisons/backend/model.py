"""A model's posterior density, as functions on batches of points.

The terms *point* and *constrained vector*, and most methods, are documented in `core.model`.
"""

import copy
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from itertools import batched
from typing import Any

import numpy as np
import pymc as pm

from ...closed_form.validation import EPS, Array, InputError
from ..core.sampler import Chains, NutsOptions
from ..core.space import ParameterSpace
from ..core.structure import GraphAnalysis
from .analysis.data_family import ConcaveFamilyAnalysis, create_unknown_data, get_sign_bounds
from .analysis.graph_analysis import GraphAnalyzer
from .batch_program import BatchProgram
from .cache import get_or_create, graph_work
from .cost import CALL_COST
from .errors import CompilationError, EvaluationError, IndexOutOfRangeError, InvalidPointError, describe_error
from .interpreter import Program
from .lifting import Lifted, lift
from .logp_check import require_same_log_density
from .model_graph import ModelGraph
from .nuts import run_nuts
from .precision import estimate_constant_rounding, is_single_precision
from .rewrites import get_wide_dtype
from .support import get_angle_origin

_CHUNK_SIZE = 2**15  # values per intermediate array, so that a batch stays in the processor's cache
# Matrix products and the overhead of each call favour more points than that: up to this many, while the square of the
# largest array's size stays within `_MATRIX_CHUNK_SIZE`, and one more for every `_COORDINATES_PER_POINT` coordinates.
_MAX_MATRIX_CHUNK_POINTS = 64
_MATRIX_CHUNK_SIZE = 2**20
_COORDINATES_PER_POINT = 8

_DIFFERENCE_STEP = 1e-6  # relative; near eps^(1/3), which balances truncation and rounding in a central difference
_ROUND_TRIP_TOLERANCE = 1e-9  # relative; admits a simplex whose entries were printed with ten digits
_ROUND_TRIP_ULPS = 64
_TEST_POINT_SCALES = (0.3, 1.0, 2.0)
# From here on a sigmoid rounds to 1 or the square of a coordinate may overflow, so that an operation can get values
# outside the declared support.
_SATURATED_TRANSFORMED_COORDINATE = 36.0
_SATURATED_COORDINATE = 1e150


def build_model(model: Any) -> pm.Model:
    try:
        built = model() if callable(model) and not isinstance(model, pm.Model) else model
    except SystemExit as error:  # it would end the caller's script, perhaps with the status of a pass
        raise InputError(f"model called sys.exit({error.code!r}) instead of returning a model") from error
    if not isinstance(built, pm.Model):
        raise InputError(f"model must be a PyMC model or a function that returns one, not {type(built).__name__}")
    return built


def _widen_array(value: Any) -> Any:
    array = np.asarray(value)
    return array.astype(np.int64 if array.dtype.kind == "u" else get_wide_dtype(array.dtype.name), copy=False)


class CompiledModel:
    """A PyMC model as a `core.model.Model`.

    Attributes:
        structure: What is shared with all models that differ only in their numbers.
        parameters: The model's lifted constants.
        numbers: The parameters, then the observed data, in 64 bits.
        hoisted: The inputs of `structure.kernel`, which depend on `numbers` alone.

    Raises:
        InputError: The model has an unsupported feature, or its rewritten log density is not that of PyMC.
    """

    def __init__(self, model: pm.Model) -> None:
        with graph_work():
            try:
                self._initialise(model, lift(model))
            except Exception:
                # PyMC derives some log densities only from constants whose values it can read.
                try:
                    self._initialise(model, lift(model, keep_constants=True))
                except InputError:
                    raise
                except InvalidPointError as error:
                    raise InputError(f"model has invalid constants or data: {error}") from error
                except Exception as error:
                    raise InputError(f"model is not supported: {describe_error(error)}") from error

    def _initialise(self, model: pm.Model, lifted: Lifted) -> None:
        vars(self).clear()
        self.structure = get_or_create(lifted.key, lambda: ModelGraph(model, lifted))
        self.free = self.structure.free
        self.continuous_count = self.structure.continuous_count
        self.coordinate_count = self.structure.coordinate_count
        self.names = (*self.free, *self.structure.graphs.roles["deterministic"])
        self.is_transformed = self.structure.is_transformed
        self.parameters = lifted.parameters
        self.initial_values = {
            rv.name: value
            for rv, value in model.rvs_to_initial_values.items()
            if isinstance(value, np.ndarray | float | int | list)
        }
        self.labels = {name: [model.coords.get(dim) for dim in dims] for name, dims in model.named_vars_to_dims.items()}
        self.dims = {name: list(dims) for name, dims in model.named_vars_to_dims.items()}
        self._transformed_names = {
            value.name: rv.name for rv in model.free_RVs if (value := model.rvs_to_values[rv]).name != rv.name
        }
        self._terms: tuple[np.bool_, np.bool_] = (np.True_, np.True_)
        self._is_refit = False
        self._family_analyses: dict[Hashable, GraphAnalyzer] = {}  # shared with the copies that `with_data` makes
        self._bind(lifted.observed)
        if not self.structure.is_verified:
            require_same_log_density(model, self, self._create_test_points())
            self.structure.is_verified = True

    def _create_test_points(self) -> Array:
        """A few fixed points in general position, within the limits of the discrete variables."""
        scales = np.array(_TEST_POINT_SCALES)[:, None]
        points = scales * np.random.default_rng(0).standard_normal((len(scales), self.coordinate_count))
        points[:, self.continuous_count :] = np.round(np.abs(points[:, self.continuous_count :]))
        return np.clip(points, *self.limits)

    def _bind(self, observed: Mapping[str, Any]) -> None:
        self.observed = dict(observed)
        self.numbers = [_widen_array(value) for value in [*self.parameters, *observed.values()]]
        try:
            self.hoisted = self.structure.hoist(*self.numbers)
        except InvalidPointError as error:
            raise InputError(f"model has invalid constants or data: {error}") from error

    def with_data(self, observed: Mapping[str, Any]) -> CompiledModel:
        """The same model on other data, of the same shapes and types."""
        other = copy.copy(self)
        other._is_refit = True
        other._bind(self.observed | dict(observed))
        return other

    def with_parameters(self, values: Mapping[int, Array]) -> CompiledModel:
        """The same model with other values of some `parameters`, given by index."""
        other = copy.copy(self)
        other.parameters = [values.get(index, value) for index, value in enumerate(self.parameters)]
        other._family_analyses = {}
        for name in ("limits", "_angles"):  # cached from the parameters
            vars(other).pop(name, None)
        other._bind(self.observed)
        return other

    def with_doubled_jitter(self) -> CompiledModel | None:
        """The same model with each `pm.gp` jitter doubled, or None if it has none."""
        indices = self.structure.graphs.jitter_indices
        return self.with_parameters({index: 2 * self.parameters[index] for index in indices}) if indices else None

    @property
    def machine_epsilon(self) -> float:
        """That of float32 if a variable, the data or a constant has single precision, and otherwise of float64."""
        arrays = map(np.asarray, [*self.parameters, *self.observed.values()])
        is_single = self.structure.is_single_precision or any(map(is_single_precision, arrays))
        return float(np.finfo(np.float32).eps) if is_single else EPS

    def only(self, *, prior: bool = False, likelihood: bool = False) -> CompiledModel:
        other = copy.copy(self)
        other._terms = (np.bool_(prior), np.bool_(likelihood))
        return other

    def _analyze(self, numbers: Sequence[Any]) -> GraphAnalyzer:
        return GraphAnalyzer(self.structure, numbers, self.limits, [bool(term) for term in self._terms], self.get_shape)

    def analyze_graph(self) -> GraphAnalysis:
        if not (self._is_refit and all(self._terms)):
            return self._analyze(self.numbers)
        parameters, data = self.numbers[: len(self.parameters)], self.numbers[len(self.parameters) :]
        if (bounds := tuple(map(get_sign_bounds, data))) not in self._family_analyses:
            self._family_analyses[bounds] = self._analyze([*parameters, *map(create_unknown_data, data)])
        family = self._family_analyses[bounds]
        if not family.describe_block(np.arange(self.coordinate_count)).is_concave:
            return self._analyze(self.numbers)
        return ConcaveFamilyAnalysis(family, partial(self._analyze, self.numbers), list(self.free))

    def can_run_nuts(self, *, is_dense: bool) -> bool:
        if self.coordinate_count > self.continuous_count or not self.differentiable:
            return False
        try:
            self.structure.kernel.compiled(is_dense)
        except CompilationError:
            return False
        return True

    def run_nuts(self, options: NutsOptions) -> Chains:
        arguments = [np.array(value, order="C") for value in (*self.hoisted, options.centre, options.basis)]
        return run_nuts(partial(self.structure.kernel.compiled(options.basis.ndim == 2), *arguments), options)

    def _get_kernel_inputs(self, *, jacobian: bool = True) -> tuple[Any, ...]:
        return *self._terms, np.bool_(jacobian), *self.hoisted

    @property
    def differentiable(self) -> bool:
        if self.structure.is_differentiable is None:
            self.structure.is_differentiable = self._can_evaluate_gradient()
        return self.structure.is_differentiable

    def _can_evaluate_gradient(self) -> bool:
        program = self.structure.kernel.value_and_gradient
        if program is None:
            return False
        for point in self._create_test_points():
            try:
                with suppress(InvalidPointError):
                    program(*self._split(point[None]), *self._get_kernel_inputs())
                    break
            except EvaluationError:
                return False
        return True

    @property
    def operation_count(self) -> int:
        return self._get_cost()[0]

    @property
    def call_cost(self) -> int:
        return CALL_COST * self.structure.kernel.value.step_count

    def _get_cost(self) -> tuple[int, int]:
        """The operation count of one point, and the size of its largest array."""
        if self.structure.cost is None:
            # The estimate stops where the graph is undefined, so take the largest over several points.
            costs = [
                self.structure.kernel.value.estimate_cost(*self._split(point[None]), *self._get_kernel_inputs())
                for point in self._create_test_points()
            ]
            operation_count, largest_size = max(costs)
            self.structure.cost = operation_count + self.coordinate_count, max(largest_size, self.coordinate_count)
        return self.structure.cost

    def largest_term(self, point: Array) -> float:
        magnitudes = [0.0]

        def record_magnitude(_: object, result: Array) -> None:
            magnitudes.append(float(np.abs(result).max(where=np.isfinite(result), initial=0)))

        with suppress(InvalidPointError):
            self.structure.kernel.value(*self._split(point[None]), *self._get_kernel_inputs(), watch=record_magnitude)
        return max(magnitudes)

    def estimate_constant_rounding(self) -> float:
        """The rounding error of the terms of the log density that are the same at every point."""
        return estimate_constant_rounding(self.structure.hoist, self.numbers)

    @property
    def space(self) -> ParameterSpace:
        return ParameterSpace(
            self.names,
            self.get_shape,
            list(self.free),
            self.dims,
            self.labels,
            complex_names=self.structure.complex_names,
            angles=self._angles,
            transformed_names=self._transformed_names,
        )

    def _evaluate_bounds(self, names: Sequence[str], program: Program) -> dict[str, tuple[Array, ...]]:
        """The lower and upper bound of each name, from a program of the parameters that returns them in turn."""
        bounds = program(*self.numbers[: len(self.parameters)])
        return dict(zip(names, batched(map(np.asarray, bounds), 2, strict=True), strict=True))

    @cached_property
    def _angles(self) -> dict[str, float]:
        intervals = self._evaluate_bounds(*self.structure.fixed_intervals)
        return {name: origin for name, pair in intervals.items() if (origin := get_angle_origin(*pair)) is not None}

    def _split(self, points: Array) -> tuple[Array, Any]:
        return points[:, : self.continuous_count], points[:, self.continuous_count :].astype(np.int64)

    def _get_chunk_length(self) -> int:
        largest_size = self._get_cost()[1]
        matrix_length = _MATRIX_CHUNK_SIZE // largest_size**2 + self.continuous_count // _COORDINATES_PER_POINT
        return max(1, _CHUNK_SIZE // largest_size, min(_MAX_MATRIX_CHUNK_POINTS, matrix_length))

    def _is_saturated(self, point: Array) -> bool:
        thresholds = np.where(self.is_transformed, _SATURATED_TRANSFORMED_COORDINATE, _SATURATED_COORDINATE)
        return not np.all(np.abs(point[: self.continuous_count]) < thresholds)

    def _run(
        self, program: BatchProgram, points: Array, inputs: Sequence[Any], on_invalid: Callable[[Array], list[Array]]
    ) -> list[Array]:
        """The outputs of `program(z, k, *inputs)` for a 2-D batch of `points`, evaluated in chunks.

        Points at which the graph is undefined are isolated by bisection, and get the outputs `on_invalid(points)`.
        """
        if len(points) == 0:
            return on_invalid(points)
        chunk_length = self._get_chunk_length()
        boundaries: Sequence[int] = range(chunk_length, len(points), chunk_length)
        if not boundaries:
            try:
                return program(*self._split(points), *inputs)
            except InvalidPointError as error:
                has_one_state = not np.ptp(points[:, self.continuous_count :], axis=0).any()
                is_index_error = isinstance(error, IndexOutOfRangeError)
                if len(points) == 1 or (is_index_error and has_one_state and not program.has_computed_integers):
                    return on_invalid(points)
            except EvaluationError:
                if all(map(self._is_saturated, points)):
                    return on_invalid(points)
                if len(points) == 1:
                    raise
            boundaries = [len(points) // 2]
        chunks = [self._run(program, chunk, inputs, on_invalid) for chunk in np.split(points, boundaries)]
        return [np.concatenate(values) for values in zip(*chunks, strict=True)]

    def log_density(self, points: Array, *, jacobian: bool = True) -> Array:
        (values,) = self._run(
            self.structure.kernel.value,
            points.reshape(-1, self.coordinate_count),
            self._get_kernel_inputs(jacobian=jacobian),
            lambda invalid: [np.full(len(invalid), -np.inf)],
        )
        return np.where(np.isfinite(values), values, -np.inf).reshape(points.shape[:-1])

    def log_density_and_gradient(self, points: Array, *, jacobian: bool = True) -> tuple[Array, Array]:
        flat = points.reshape(-1, self.coordinate_count)
        program = self.structure.kernel.value_and_gradient
        # A failure of the gradient's graph says nothing about the density, so that is then evaluated on its own.
        use_differences = partial(self._estimate_gradient, jacobian=jacobian)
        if program is None or not self.differentiable:
            values, gradients = use_differences(flat)
        else:
            try:
                values, gradients = self._run(
                    program, flat, self._get_kernel_inputs(jacobian=jacobian), use_differences
                )
            except EvaluationError:
                values, gradients = use_differences(flat)
        is_valid = np.isfinite(values)
        return (
            np.where(is_valid, values, -np.inf).reshape(points.shape[:-1]),
            np.where(is_valid[:, None], gradients, np.nan).reshape(*points.shape[:-1], self.continuous_count),
        )

    def _estimate_gradient(self, points: Array, *, jacobian: bool) -> list[Array]:
        """The log density at a 2-D batch of `points`, and its central differences where it is finite."""
        values = self.log_density(points, jacobian=jacobian)
        is_valid = np.isfinite(values)
        centres = points[is_valid]
        steps = _DIFFERENCE_STEP * np.maximum(np.abs(centres[:, : self.continuous_count]), 1)
        shifts = steps[:, :, None] * np.eye(self.continuous_count, self.coordinate_count)
        above, below = (self.log_density(centres[:, None] + sign * shifts, jacobian=jacobian) for sign in (1, -1))
        gradients = np.full((len(points), self.continuous_count), np.nan)
        with np.errstate(invalid="ignore"):
            gradients[is_valid] = (above - below) / (2 * steps)
        return [values, gradients]

    @cached_property
    def limits(self) -> Array:
        """The least and greatest value of each coordinate, where the model states one."""
        limits = np.array([[-np.inf], [np.inf]]).repeat(self.coordinate_count, axis=1)
        for name, pair in self._evaluate_bounds(*self.structure.discrete_limits).items():
            variable = self.free[name]
            limits[:, variable.coordinates] = [np.broadcast_to(end, variable.shape).ravel() for end in pair]
        return limits

    def get_shape(self, name: str) -> tuple[int, ...]:
        if name in self.free:
            return self.free[name].shape
        program = self.structure.get_quantity_program((name,))
        static_shape = program.outputs[0].type.shape
        if None not in static_shape:
            return tuple(static_shape)
        for point in self._create_test_points():
            with suppress(InvalidPointError):
                return tuple(program(*self._split(point[None]), *self.numbers)[0].shape[1:])
        raise InputError(f"the shape of {name} is unknown, since it is undefined at every test point")

    def evaluate_quantities(self, points: Array, names: Sequence[str]) -> dict[str, Array]:
        """The named variables at each point, with the points' leading axes. They are NaN where one is undefined."""
        values = self._run(
            self.structure.get_quantity_program(tuple(names)),
            points.reshape(-1, self.coordinate_count),
            self.numbers,
            lambda invalid: [np.full((len(invalid), *self.get_shape(name)), np.nan) for name in names],
        )
        return {
            name: np.asarray(value, dtype=float).reshape(points.shape[:-1] + value.shape[1:])
            for name, value in zip(names, values, strict=True)
        }

    def constrain(self, points: Array) -> Array:
        return self.flatten(self.evaluate_quantities(points, tuple(self.free)))

    def flatten(self, values: Mapping[str, Array]) -> Array:
        """Constrained vectors from a dict of every free variable, with any leading axes."""
        pieces = []
        for name, variable in self.free.items():
            value = np.asarray(values[name], dtype=float)
            leading = value.shape[: value.ndim - len(variable.shape)]
            pieces.append(value.reshape(*leading, variable.constrained.stop - variable.constrained.start))
        return np.concatenate(pieces, axis=-1)

    def unflatten(self, constrained: Array) -> dict[str, Any]:
        """A dict of the free variables, in which the discrete ones are integers."""
        values = {
            n: constrained[..., v.constrained].reshape(constrained.shape[:-1] + v.shape) for n, v in self.free.items()
        }
        return {n: value.astype(np.int64) if self.free[n].discrete else value for n, value in values.items()}

    def unconstrain(self, constrained: Array) -> Array:
        """Points from a batch of constrained vectors. A coordinate that does not exist is not finite."""
        if len(constrained) == 0:
            return np.empty((0, self.coordinate_count))
        try:
            with np.errstate(invalid="ignore"):
                pieces = self.structure.unconstrain(*self.unflatten(constrained).values(), *self.numbers)
        except InvalidPointError:
            if len(constrained) == 1:
                return np.full((1, self.coordinate_count), np.nan)
            return np.concatenate([self.unconstrain(half) for half in np.array_split(constrained, 2)])
        points = np.concatenate([piece.reshape(len(constrained), -1) for piece in pieces], axis=1, dtype=float)
        discrete_count = self.coordinate_count - self.continuous_count
        points[:, self.continuous_count :] = constrained[:, constrained.shape[1] - discrete_count :]
        return points

    def unconstrain_or_nan(self, constrained: Array) -> Array:
        """Like `unconstrain`, but all NaN for a vector that is no point's image, such as one off a simplex."""
        points = self.unconstrain(constrained)
        discrete = points[:, self.continuous_count :]
        exists = np.isfinite(points).all(axis=1) & (discrete == np.round(discrete)).all(axis=1)
        if exists.any() and constrained.shape[1] > self.coordinate_count:
            error = np.abs(self.constrain(points[exists]) - constrained[exists])
            magnitude = np.abs(constrained[exists])
            scale = magnitude + magnitude.mean(axis=1, keepdims=True)
            exists[exists] = (error <= _ROUND_TRIP_TOLERANCE * scale + _ROUND_TRIP_ULPS * EPS).all(axis=1)
        return np.where(exists[:, None], points, np.nan)

    def log_density_constrained(self, constrained: Array) -> Array:
        """log p(θ, data) at constrained vectors: -inf outside the support and on a transform's boundary."""
        points = self.unconstrain_or_nan(constrained)
        inside = ~np.isnan(points[:, 0])
        values = np.full(len(constrained), -np.inf)
        if inside.any():
            values[inside] = self.log_density(points[inside], jacobian=False)
        return values

    def simulate(
        self, rng: np.random.Generator, count: int, names: Sequence[str], *, lenient: bool = False
    ) -> dict[str, Any]:
        """Joint draws from the prior, and from the likelihood for observed names."""
        program = self.structure.get_simulation_program(tuple(names), lenient=lenient)
        inputs = [rng] * len(self.structure.graphs.generators) + self.parameters
        draws = [program(*inputs) for _ in range(count)]
        return {name: np.array(values) for name, values in zip(names, zip(*draws, strict=True), strict=True)}
