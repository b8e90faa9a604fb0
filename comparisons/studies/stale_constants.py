"""Whether the failures of an estimator on a fixed model may be due to a constant that was computed from its data.

A fixed model keeps a constant c = g(y₀) of its own data y₀, while a right estimator uses g(y). The graph does not
record g, and for any estimator that is right on y₀ some g exists, so the decision rests on these tests:

1. Failures stand if the estimator is wrong on y₀ too, or if y₀ is a placeholder.
2. A constant that has no influence on the failing data sets is no cause of the failures.
3. A constant is *confirmed* by a control: another data set on which the estimator agrees, but no longer agrees once
   the constant is raised or lowered. The estimator then uses the same value for other data. Controls are rescaled
   copies of y₀, which change each location and scale statistic, and the agreeing data sets if they are a majority.
4. Any other constant is suspect, unless it is a round number. That is suspect only if other values of it can
   explain the failures, or if a rounded common statistic in its place reproduces the estimates. A bound of zero
   is never suspect.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...closed_form.validation import Array
from ..core.check import Check
from ..core.verdict import Verdict
from .data_statistics import PASS_A_BUILDER, generate_rounded_formulas, is_round
from .model_factory import Data, ModelFactory, is_integer_array
from .trial import Trial, TrialResult, TrialVerifier

# A number with more significant digits is rarely typed as a literal.
_MAX_LITERAL_DIGITS = 2
# Rescaling by an order of magnitude also changes a statistic that is rounded.
_RESCALING_FACTORS = (10.0, 0.1)
# The range of the element-wise factors that also change scale-invariant statistics.
_JITTER_RANGE = (0.5, 1.5)
# Factors by which a constant is changed. A sampled check needs the larger one to detect the change.
_SMALL_FACTOR, _SAMPLED_FACTOR, _LARGE_FACTOR = 1.1, 3.0, 10.0
# Alternative values of a round constant, as multiples of it, and as shifts in units of the data's magnitude.
_ALTERNATIVE_FACTORS = (0.5, 2.0, 0.1, 10.0, 1e-3, 1e3)
_ALTERNATIVE_SHIFTS = (1.0, -1.0, 1e3, -1e3)
# Fewer agreeing data sets may be a majority by chance.
_MIN_MAJORITY_SIZE = 10
# Limits the cost, which is a few verifications for each constant and control.
_MAX_MAJORITY_CONTROLS = 8


def is_round_literal(constant: Array) -> bool:
    """Whether `constant` is one round number, or an array filled with one."""
    values = np.unique(constant)
    return len(values) == 1 and is_round(float(values[0]), _MAX_LITERAL_DIGITS)


def may_hold_stale_constants(factory: ModelFactory) -> bool:
    """False for a builder, and for placeholder data: zeros, ones, or more than two equal values."""

    def is_placeholder(values: Array) -> bool:
        distinct = np.unique(values)
        return len(distinct) <= 1 and (values.size > 2 or bool(np.isin(distinct, (0, 1)).all()))

    return not factory.has_builder and not all(map(is_placeholder, factory.example.values()))


def rescale_data(data: Data, rng: np.random.Generator | None = None) -> list[Data]:
    """An enlarged and a reduced copy of `data`, without those that equal it. Integers are rounded away from zero.

    Without `rng`, the copies keep the zeros, signs and symmetries that may hide a bug on `data`. With it, zeros are
    replaced and each element has its own factor, so that only signs are kept.
    """

    def rescale(values: Array, factor: float) -> Array:
        scaled = factor * values.astype(float)
        if rng is not None:
            scaled = np.where(values == 0, factor, scaled) * rng.uniform(*_JITTER_RANGE, values.shape)
        return np.copysign(np.ceil(np.abs(scaled)), scaled).astype(np.int64) if is_integer_array(values) else scaled

    copies = [{name: rescale(values, factor) for name, values in data.items()} for factor in _RESCALING_FACTORS]
    return [copy for copy in copies if not all(np.array_equal(copy[name], data[name]) for name in data)]


def _multiply_constant(constant: Array, factor: float) -> Array:
    """A constant of zero is shifted by log(`factor`) instead."""
    return np.asarray(constant * factor if np.any(constant) else constant + np.log(factor))


@dataclass(frozen=True)
class _Failure:
    """A trial, and the row that refutes its estimate."""

    trial: Trial
    check: Check

    @property
    def error(self) -> float:
        return self.check.get_worst(self.check.error)

    def _find_row(self, result: TrialResult) -> Check | None:
        """The row of `result` for the same claim, if it has an error for the refuted element."""
        claim = (self.check.variable, self.check.estimator)
        rows = (row for row in result.checks if (row.variable, row.estimator) == claim)
        return next((row for row in rows if not np.isnan(self.check.get_worst(row.error))), None)

    def is_changed_in(self, result: TrialResult) -> bool:
        """Whether the reference value moved by more than the resolution. The error also moves with the posterior sd."""
        if (row := self._find_row(result)) is None:
            return result.verdict is Verdict.AGREE
        check = self.check
        shift, difference = check.get_worst(row.found - check.found), check.get_worst(check.claimed - check.found)
        return abs(shift * self.error) > abs(difference) * check.get_worst(check.resolution)

    def is_reversed_in(self, result: TrialResult) -> bool:
        """Whether the error vanished or changed its sign."""
        if (row := self._find_row(result)) is None:
            return result.verdict is Verdict.AGREE
        return self.check.get_worst(row.error) * self.error <= 0


@dataclass(frozen=True)
class _ConstantAnalysis:
    """Tests 2 to 4 of the module's docstring. A constant is given by its index in the model's parameters."""

    verifier: TrialVerifier
    create_trial: Callable[[Data], Trial]
    example_trial: Trial
    failures: Sequence[_Failure]
    majority: Sequence[Trial]

    @property
    def _constants(self) -> Sequence[Array]:
        return self.verifier.factory.base.parameters

    @property
    def _factor(self) -> float:
        is_sampled = any(failure.check.is_sampled for failure in self.failures)
        return _SAMPLED_FACTOR if is_sampled and not self.majority else _SMALL_FACTOR

    def _create_controls(self, rng: np.random.Generator | None) -> list[Trial]:
        trials = map(self.create_trial, rescale_data(self.verifier.factory.example, rng))
        return [trial for trial in trials if self.verifier(trial).verdict is Verdict.AGREE]

    @cached_property
    def _controls(self) -> list[Trial]:
        return [*self._create_controls(np.random.default_rng(self.verifier.settings.seed)), *self.majority]

    @cached_property
    def _round_controls(self) -> list[Trial]:
        """A scale-invariant statistic is rarely round, so for a round constant uniform rescaling suffices."""
        return [*self._controls, *self._create_controls(None)]

    def _verify_with(self, index: int, value: Array | float, trial: Trial) -> TrialResult:
        try:
            factory = self.verifier.factory.with_constant(index, np.full(self._constants[index].shape, value, float))
        except ValueError, ArithmeticError:  # such as a covariance that is no longer positive definite
            return TrialResult(Verdict.INCONCLUSIVE)
        return replace(self.verifier, factory=factory)(trial)

    def _has_influence(self, index: int, failure: _Failure, factor: float) -> bool:
        values = (_multiply_constant(self._constants[index], scale) for scale in (factor, 1 / factor))
        return any(failure.is_changed_in(self._verify_with(index, value, failure.trial)) for value in values)

    def _is_confirmed(self, index: int, controls: Sequence[Trial]) -> bool:
        constant = self._constants[index]
        pairs = [[_multiply_constant(constant, scale) for scale in (self._factor, 1 / self._factor)]]
        if is_integer_array(constant):  # a bound of a discrete variable changes only in whole steps
            pairs.append([constant + 1.0, constant - 1.0])
        return any(
            all(self._verify_with(index, value, control).verdict is not Verdict.AGREE for value in pair)
            for control in controls
            for pair in pairs
        )

    def _can_explain(self, index: int, failure: _Failure) -> bool:
        """Whether the error vanishes or changes sign for some value of a round constant."""
        value = float(self._constants[index].flat[0])
        magnitude = max(np.abs(values).max(initial=1) for values in failure.trial.data.values())
        alternatives = [value * factor for factor in _ALTERNATIVE_FACTORS if value]
        alternatives += [value + shift * magnitude for shift in _ALTERNATIVE_SHIFTS]
        return any(failure.is_reversed_in(self._verify_with(index, other, failure.trial)) for other in alternatives)

    def _is_rounded_statistic(self, index: int) -> bool:
        """A rounded statistic can have one value on most data sets, which a control would then confirm."""
        value, trials = float(self._constants[index].flat[0]), [failure.trial for failure in self.failures]
        return any(
            all(np.isfinite(other := formula(trial.data)) and other != value for trial in trials)
            and all(self._verify_with(index, formula(trial.data), trial).verdict is Verdict.AGREE for trial in trials)
            for formula in generate_rounded_formulas(value, self.verifier.factory.example)
        )

    def _is_zero_bound(self, index: int) -> bool:
        """A zero without influence on the model's own data, such as the bound of a positive prior, is a literal."""
        return not self._constants[index].any() and not self._is_confirmed(index, [self.example_trial])

    def _find_round_suspects(self, indices: Sequence[int]) -> list[int]:
        """Unconfirmed constants that can each explain all failures that they influence, and together all failures."""
        suspects, explained = [], set[int]()
        for index in indices:
            influenced = {
                position: failure
                for position, failure in enumerate(self.failures)
                if self._has_influence(index, failure, self._factor)
            }
            if not influenced or self._is_confirmed(index, self._round_controls):
                continue
            if all(self._can_explain(index, failure) for failure in influenced.values()):
                suspects.append(index)
                explained |= influenced.keys()
        return suspects if len(explained) == len(self.failures) else []

    def generate_suspects(self) -> Iterator[int]:
        real = [index for index, constant in enumerate(self._constants) if constant.dtype.kind in "iuf"]
        literals = [index for index in real if is_round_literal(self._constants[index])]
        for index in sorted(set(real) - set(literals)):
            factors = (self._factor, _LARGE_FACTOR)
            has_influence = any(
                self._has_influence(index, failure, factor) for factor in factors for failure in self.failures
            )
            if has_influence and not self._is_confirmed(index, self._controls):
                yield index
        literals = [index for index in literals if not self._is_zero_bound(index)]
        yield from self._find_round_suspects(literals)
        yield from filter(self._is_rounded_statistic, literals)


def _select_failures(verified: Sequence[tuple[Trial, TrialResult]]) -> list[_Failure]:
    """The first and last wrong estimate, and those with the lowest and the highest error."""
    failures = []
    for trial, result in verified:
        rows = [row for row in result.checks if row.verdict is Verdict.DISAGREE]
        if result.verdict is Verdict.DISAGREE and rows:
            failures.append(_Failure(trial, rows[0]))
    if not failures:
        return []
    errors = [failure.error for failure in failures]
    return [failures[index] for index in sorted({0, len(failures) - 1, int(np.argmin(errors)), int(np.argmax(errors))})]


def _select_majority(verified: Sequence[tuple[Trial, TrialResult]]) -> list[Trial]:
    """If most data sets agree, some of them: those with the most extreme sums, on which a bound has influence."""
    agreeing = [trial for trial, result in verified if result.verdict is Verdict.AGREE]
    if len(agreeing) < _MIN_MAJORITY_SIZE or 2 * len(agreeing) <= len(verified):
        return []
    agreeing.sort(key=lambda trial: sum(np.sum(values) for values in trial.data.values()))
    return [agreeing[index] for index in np.linspace(0, len(agreeing) - 1, _MAX_MAJORITY_CONTROLS).astype(int)]


def _ignores_data(trials: Sequence[Trial]) -> bool:
    estimates = [[value for by_name in trial.estimates.values() for value in by_name.values()] for trial in trials]
    return (
        len(trials) > 2 and len({tuple(np.asarray(value).tobytes() for value in values) for values in estimates}) == 1
    )


def explain_failures(
    verifier: TrialVerifier, create_trial: Callable[[Data], Trial], verified: Sequence[tuple[Trial, TrialResult]]
) -> str:
    """Why the failures among `verified` may be due to a stale constant, or "" if they stand.

    Args:
        create_trial: Runs the estimators on another data set.
    """
    factory = verifier.factory
    verified = [(trial._replace(for_risk=False), result) for trial, result in verified]
    if not may_hold_stale_constants(factory) or not (failures := _select_failures(verified)):
        return ""
    example_trial = create_trial(factory.example)
    if verifier(example_trial).verdict is Verdict.DISAGREE:
        return ""
    if _ignores_data([trial for trial, _ in verified]):
        return ""
    analysis = _ConstantAnalysis(verifier, create_trial, example_trial, failures, _select_majority(verified))
    if (index := next(analysis.generate_suspects(), None)) is None:
        return ""
    constant = factory.base.parameters[index]
    description = f"constant {constant.item():.6g}" if constant.size == 1 else f"array of shape {constant.shape}"
    return (
        f"The estimator fails here, but not on the model's own data. The model's {description} may have been computed "
        f"from those data, and would then be stale. {PASS_A_BUILDER}."
    )
