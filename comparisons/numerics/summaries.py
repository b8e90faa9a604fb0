"""ArviZ's summaries and diagnostics of one variable's draws."""

from functools import cached_property

import numpy as np
from arviz_stats.base import array_stats as az

from ...closed_form.validation import Array
from ..core.estimate import compute_scale

_MAX_RANKED_ELEMENTS = 64  # rank-normalised R-hat costs ten times as much as all other summaries together
# Without a model, an element is discrete if nearly all its sorted draws repeat, or if most do and all are integers.
_DISCRETE_REPEAT_RATE, _INTEGER_REPEAT_RATE = 0.99, 0.5
_MAX_TAIL_FRACTION = 0.05  # of the draws that Hill's estimator uses; otherwise it takes 2 √n


def compute_ess(series: Array) -> Array:
    """The effective sample size of the mean of each series, of shape (..., chain, draw)."""
    sd = series.std(axis=(-2, -1), keepdims=True)  # ArviZ takes a range under 1e-15 for a constant
    return np.asarray(az.ess(series / np.where(sd > 0, sd, 1), method="mean"), dtype=float)


class Summary:
    """Of draws of shape (chain, draw, ...). Every array has one entry for each flattened element.

    Args:
        is_discrete: Which elements are discrete, where the model tells. Otherwise that is judged from repeats.
    """

    def __init__(self, draws: Array, is_discrete: Array | None = None) -> None:
        series = np.moveaxis(draws.reshape(*draws.shape[:2], -1), 2, 0)
        if series.shape[1] == 1:  # R-hat needs two chains, so compare the halves
            series = series[:, 0, : series.shape[2] // 2 * 2].reshape(len(series), 2, -1)
        self.count = series[0].size
        self.sorted = np.sort(series.reshape(len(series), -1), axis=1)
        self.median = np.asarray(az.median(self.sorted, axis=-1, round_to="none"))
        self.centred = np.subtract(series, self.median[:, None, None], order="C")
        self.mean = self.median + az.mean(self.centred, axis=(-2, -1), round_to="none")
        self.sd = self.centred.std(axis=(1, 2))
        self.is_constant = self.sorted[:, 0] == self.sorted[:, -1]
        self.is_discrete = self._detect_discrete() if is_discrete is None else is_discrete
        self.scale = compute_scale(self.sd, self.get_quantile(0.75) - self.get_quantile(0.25), self.is_discrete)

    def _detect_discrete(self) -> Array:
        repeat_rate = np.mean(self.sorted[:, 1:] == self.sorted[:, :-1], axis=1)
        is_integer = np.all(self.sorted == np.round(self.sorted), axis=1)
        return (repeat_rate > _DISCRETE_REPEAT_RATE) | ((repeat_rate > _INTEGER_REPEAT_RATE) & is_integer)

    def get_quantile(self, probability: Array | float) -> Array:
        """An order statistic. It is infinite beyond the draws, since they bound nothing there."""
        ranks = np.broadcast_to(np.ceil(probability * self.count) - 1, len(self.sorted))
        values = self.sorted[np.arange(len(ranks)), np.clip(ranks, 0, self.count - 1).astype(int)]
        return np.select([ranks < 0, ranks >= self.count], [-np.inf, np.inf], values)

    def _standardise(self) -> Array:
        return self.centred / np.where(self.sd > 0, self.sd, 1)[:, None, None]

    @cached_property
    def mcse(self) -> Array:
        return self.sd * az.mcse(self._standardise(), method="mean")

    @cached_property
    def ess(self) -> Array:
        return np.where(self.is_constant, self.count, (self.sd / self.mcse) ** 2)

    @cached_property
    def median_ess(self) -> Array:
        ess = np.asarray(az.ess(self.centred <= 0, method="mean"), dtype=float)
        return np.where(self.is_discrete, np.minimum(ess, self.ess), ess) if self.is_discrete.any() else ess

    @cached_property
    def r_hat(self) -> Array:
        is_ranked = len(self.centred) <= _MAX_RANKED_ELEMENTS and not self.is_discrete.any()
        return np.where(self.is_constant, 1, az.rhat(self._standardise(), method="rank" if is_ranked else "split"))

    @cached_property
    def mode(self) -> Array:
        """The marginal half-sample mode. It has no standard error, so it is shown and decides nothing."""
        modes = np.asarray(az.mode(self.sorted, axis=-1, round_to="none"), dtype=float)
        for element in np.flatnonzero(self.is_discrete):
            values, codes = np.unique(self.sorted[element], return_inverse=True)
            modes[element] = values[int(az.mode(codes, round_to="none"))]
        return modes

    @cached_property
    def skewness(self) -> Array:
        skewness = np.zeros(len(self.sd))
        for element in np.flatnonzero(self.sd):  # one at a time, since a large model's draws fill the memory
            scores = (self.centred[element] - (self.mean[element] - self.median[element])) / self.sd[element]
            skewness[element] = np.mean(np.square(scores) * scores)
        return skewness

    @cached_property
    def tail_index(self) -> Array:
        """Hill's (1975) estimate of ξ. Moments of order 1 / ξ and above are infinite.

        On Student's t, ArviZ's Pareto k has about twice the standard error and takes 250 times as long.
        """
        k = int(min(2 * np.sqrt(self.count), _MAX_TAIL_FRACTION * self.count)) + 1
        ends = np.abs(np.hstack([self.sorted[:, : k + 1], self.sorted[:, -k - 1 :]]) - self.median[:, None])
        extremes = np.sort(ends, axis=1)[:, -k - 1 :]
        return np.where(extremes[:, 0] == 0, 0, np.log(extremes[:, 1:] / extremes[:, :1]).mean(axis=1))
