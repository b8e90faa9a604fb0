"""`Reference` sends each query to the deterministic method that can answer it."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from ...closed_form.validation import Array
from ..core.estimate import (
    EXISTENCE_METHOD,
    Basis,
    Estimate,
    JointModeQuery,
    MarginalQuery,
    ModalBallQuery,
    Query,
    Statistic,
    Support,
    Unavailable,
    compute_scale,
    concatenate_estimates,
)
from ..core.reasons import Reason, ReasonCode
from ..core.space import wrap_angle
from ..modes.block_search import BlockProblem
from ..modes.existence import is_moment_infinite
from ..modes.map_optimizer import Optimum
from ..modes.problem import Problem, Stream
from .blocks import BlockPosterior
from .method import NO_METHOD
from .optimization import ModePosterior, find_optima
from .quadrature.discs import find_best_disc

_MAX_NOISE = 0.05  # nats; a larger rounding error of the log density biases even a sampled check
_SCALE_DRAW_COUNT = 400  # gives a scale to within about 6%
_MAX_DISC_STARTS = 4
_MOMENTS = {Statistic.MEAN: (1, ReasonCode.NO_MEAN), Statistic.SD: (2, ReasonCode.NO_VARIANCE)}


class Reference:
    """Implements `ReferencePosterior` for the variables `names`. Each method runs when it is first needed."""

    def __init__(self, problem: Problem, names: Sequence[str]) -> None:
        self.problem, self.names = problem, list(names)
        self._blocks = BlockPosterior(problem, self.names)
        self._optima: dict[BlockProblem, list[Optimum]] = {}
        self._moments: dict[tuple[Statistic, str], Estimate | Unavailable] = {}

    @cached_property
    def obstacle(self) -> Reason | None:
        """Why nothing can be said about this posterior, if that is so."""
        if any(part.is_improper for part in self.problem.parts):
            return ReasonCode.IMPROPER()
        if self.problem.noise > _MAX_NOISE:
            return ReasonCode.ROUNDING_NOISE(noise=self.problem.noise)
        integrals = (self._blocks.integrate_part(part) for part in self.problem.parts if part.partition)
        reasons = (integral.reason for integral in integrals if isinstance(integral, Unavailable))
        return next((reason for reason in reasons if reason.code is ReasonCode.IMPROPER), None)

    def get_optima(self, part: BlockProblem) -> list[Optimum]:
        if part not in self._optima:
            self._optima[part] = find_optima(self.problem, part)
        return self._optima[part]

    def _compute_moment(self, statistic: Statistic, name: str) -> Estimate | Unavailable:
        """A statistic that does not depend on a claim, so that it can be kept."""
        if (statistic, name) not in self._moments:
            self._moments[statistic, name] = self._blocks.estimate(MarginalQuery(statistic, name))
        return self._moments[statistic, name]

    def get_computed_scale(self, name: str) -> Array | None:
        """The posterior sd of each element, if a deterministic method gives it."""
        answer = self._compute_moment(Statistic.MEAN, name)
        if isinstance(answer, Unavailable) and answer.reason.code is ReasonCode.NO_MEAN:
            answer = self._compute_moment(Statistic.MEDIAN, name)
        return answer.scale if isinstance(answer, Estimate) else None

    def get_scale(self, name: str) -> Array:
        """The posterior sd: computed where possible, and otherwise that of the modes' Gaussian approximations.

        That of an angle is measured on the circle, so it does not depend on where the model's interval ends.
        """
        is_angle = name in self.problem.model.space.angles
        if is_angle and isinstance(circular := self._compute_moment(Statistic.CIRCULAR_MEAN, name), Estimate):
            return circular.scale
        if (scale := self.get_computed_scale(name)) is not None:
            return scale
        problem, rng = self.problem, self.problem.create_generator(Stream.SCALE)
        points = problem.combine_points([part.search.draw_points(rng, _SCALE_DRAW_COUNT) for part in problem.parts])
        values = problem.model.evaluate_quantities(points, [name])[name].reshape(_SCALE_DRAW_COUNT, -1)
        if is_angle:
            values = wrap_angle(values, np.angle(np.exp(1j * values).sum(axis=0)) - np.pi)
        iqr = np.subtract(*np.quantile(values, [0.75, 0.25], axis=0))
        scale = compute_scale(values.std(axis=0), iqr, problem.analysis.describe_quantity(name).is_discrete)
        return np.where(scale > 0, scale, 1)

    def is_gaussian(self, name: str) -> bool:
        return self._blocks.is_gaussian(name)

    def estimate(self, query: Query) -> Estimate | Unavailable:
        match query:
            case JointModeQuery():
                return self._estimate_joint_mode(query)
            case ModalBallQuery():
                return self._estimate_modal_ball(query)
            case MarginalQuery() if query.statistic in _MOMENTS:
                return self._estimate_moment(query)
        return self._blocks.estimate(query)

    def _estimate_moment(self, query: MarginalQuery) -> Estimate | Unavailable:
        """Quadrature follows the tails of a free variable, but not a Deterministic's poles where there is no mass."""
        answer, name = self._compute_moment(query.statistic, query.variable), query.variable
        is_known_to_exist = isinstance(answer, Estimate) and (name in self.problem.model.free or self.is_gaussian(name))
        order, code = _MOMENTS[query.statistic]
        if not is_known_to_exist and is_moment_infinite(self.problem, name, order):
            return Unavailable(code(), EXISTENCE_METHOD)
        return answer

    def _estimate_centres(self, claimed: Mapping[str, Array]) -> Estimate | Unavailable:
        """The means of Gaussian variables, which are also their mode and the centre of every modal ball."""
        if not all(map(self.is_gaussian, claimed)):
            return NO_METHOD
        answers = [self._compute_moment(Statistic.MEAN, name) for name in claimed]
        estimates = [answer for answer in answers if isinstance(answer, Estimate)]
        return concatenate_estimates(estimates) if len(estimates) == len(answers) else NO_METHOD

    def _estimate_joint_mode(self, query: JointModeQuery) -> Estimate | Unavailable:
        first, analysis = self.problem.parts[0].block, self.problem.analysis
        # With a log transform the density is Gaussian only with its Jacobian, which the mode leaves out.
        if first.is_gaussian and not first.has_null_sets:
            is_affine = np.concatenate([analysis.describe_quantity(name).is_affine for name in self.problem.model.free])
            if is_affine[first.constrained_indices].all() and isinstance(
                centres := self._estimate_centres(query.claimed), Estimate
            ):
                return centres
        return ModePosterior(self.problem, self.get_optima, self.get_scale).estimate(query)

    def _estimate_modal_ball(self, query: ModalBallQuery) -> Estimate | Unavailable:
        model, claimed = self.problem.model, query.claimed
        if isinstance(centres := self._estimate_centres(claimed), Estimate):
            return centres
        element_count = sum(value.size for value in claimed.values())
        if element_count == 1:
            ((name, value),) = claimed.items()
            return self._blocks.estimate(MarginalQuery(Statistic.WINDOW_CENTRE, name, value.ravel(), query.radius))
        is_whole_plane = (
            set(claimed) == set(model.free) and element_count == model.coordinate_count == model.continuous_count == 2
        )
        # The polar rule has no edges at features, so it could miss a spike.
        is_smooth = not any(part.block.has_features for part in self.problem.parts)
        if not (is_whole_plane and is_smooth and all(self.get_computed_scale(name) is not None for name in claimed)):
            return NO_METHOD
        scale = model.flatten({name: self.get_scale(name).reshape(model.get_shape(name)) for name in claimed})
        starts = model.constrain(np.array([mode.point for mode in self.problem.search.modes[:_MAX_DISC_STARTS]]))
        value, uncertainty = find_best_disc(
            model.log_density_constrained, query.radius, starts, scale, model.flatten(claimed)
        )
        order = np.concatenate([np.arange(2)[model.free[name].constrained] for name in claimed])
        basis = Basis(Support.ESTIMATED, " from polar rules of three orders")
        return Estimate(value[order], uncertainty[order], np.zeros(2), scale[order], "quadrature", basis)
