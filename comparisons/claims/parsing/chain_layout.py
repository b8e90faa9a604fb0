"""Detects draws whose axes are not (independent chain, successive draw).

The effective sample size of such draws is overestimated, so a right sampler would be refuted. Each statistic is
computed on winsorised draws, which are bounded whatever the tails.
"""

import numpy as np
from scipy import fft, special

from ....closed_form.validation import Array, InputError

_MAX_ELEMENT_COUNT = 16  # the layout is common to all elements
_WINSORISED_FRACTION = 0.1  # at each end; a rarer event has correlations that are far from normal
_MIN_CORRELATION = 0.03  # a smaller one inflates the standard error by less than 5%
_SIGNIFICANCE = 6.0  # standard errors; exceeded by chance once in 1e9
_MIN_PERIOD = 3  # Geyer's estimator sums pairs of lags, so it handles a period of 2
_BLOCK_COUNTS = (64, 256, 4096)  # dependence between chains can build up over many steps or few
_MAX_VARIANCE_RATIO = 1.25  # a smaller one inflates the standard error by less than 12%


def _winsorise_elements(draws: Array) -> list[Array]:
    """Standardised series of shape (chain, draw), for evenly spaced elements of `draws` that are not constant."""
    elements = draws.reshape(*draws.shape[:2], -1)
    series = []
    for index in np.unique(np.linspace(0, elements.shape[2] - 1, _MAX_ELEMENT_COUNT).astype(int)):
        values = elements[..., index]
        lower, upper = np.quantile(values, [_WINSORISED_FRACTION, 1 - _WINSORISED_FRACTION])
        if lower < upper:
            scaled = np.clip((values - lower) / (upper - lower), 0, 1)
            series.append(scaled - scaled.mean())
    return series


def _compute_autocorrelation(series: Array) -> Array:
    """Of `series` (chain, draw) about zero, pooled over the chains, at the lags from 1 to half the length."""
    length = series.shape[1]
    size = fft.next_fast_len(2 * length, real=True)
    autocovariance = fft.irfft(np.mean(np.abs(fft.rfft(series, size)) ** 2, axis=0), size)
    return autocovariance[1 : length // 2 + 1] / autocovariance[0]


def _compute_bartlett_factor(series: Array) -> float:
    """1 + 2 Σ ρ²: how much autocorrelation inflates the variance of the correlation of two independent rows."""
    return float(1 + 2 * np.sum(_compute_autocorrelation(series) ** 2))


def has_correlated_neighbours(series: Array) -> bool:
    """Whether the increments of adjacent rows of `series` (chain, draw) are positively correlated, by a z test."""
    increments = np.diff(series, axis=1)
    products = increments[1:] * increments[:-1]
    if not products.any():
        return False
    standard_error = np.sqrt(_compute_bartlett_factor(increments) * np.sum(products**2))
    return bool(products.sum() > _MIN_CORRELATION * np.sum(increments**2) + _SIGNIFICANCE * standard_error)


def find_period(series: Array) -> int | None:
    """The lag at which the autocorrelation of `series` (chain, draw) significantly exceeds that at all shorter lags.

    A reversible chain has no such lag beyond 2 (Geyer 1992); k interleaved chains have it at k. The standard error
    is Bartlett's: √((1 + 2 Σ ρ²) / n), summed over the shorter lags.
    """
    autocorrelation = _compute_autocorrelation(series)
    standard_errors = np.sqrt((1 + 2 * np.cumsum(autocorrelation**2)) / series.size)
    thresholds = np.maximum.accumulate(autocorrelation) + _MIN_CORRELATION + _SIGNIFICANCE * standard_errors
    exceeding = np.flatnonzero((autocorrelation[1:] > thresholds[:-1])[_MIN_PERIOD - 2 :])
    return int(exceeding[0]) + _MIN_PERIOD if len(exceeding) else None


def has_common_component(series: Array, block_count: int) -> bool:
    """Whether the mean over the rows of `series` (chain, draw) varies more than that of independent chains.

    The data are the differences between disjoint pairs of block means. Two tests must both reject: the F test of an
    analysis of variance, which holds for few blocks, and a z test of the products across chains, which holds for
    chains that seldom move. The first quarter is left out, since chains from one initial point share their warm-up.
    """
    chain_count, length = series.shape[0], 3 * series.shape[1] // 4
    block_length = max(length // block_count, 1)
    pair_count = length // (2 * block_length)
    if chain_count < 2 or pair_count < 2:
        return False
    blocks = series[:, -2 * block_length * pair_count :].reshape(chain_count, pair_count, 2, block_length).mean(axis=3)
    differences = blocks[..., 1] - blocks[..., 0]
    if not differences.any():
        return False
    bartlett_factor, squares = _compute_bartlett_factor(differences), differences**2

    between = chain_count * np.mean(differences.mean(axis=0) ** 2)
    within = np.mean(differences.var(axis=0, ddof=1))
    degrees = pair_count / bartlett_factor
    critical_ratio = special.fdtri(degrees, degrees * (chain_count - 1), special.ndtr(_SIGNIFICANCE))

    product_sum = np.sum(differences.sum(axis=0) ** 2) - squares.sum()
    product_variance = 2 * bartlett_factor * (np.sum(squares.sum(axis=0) ** 2) - np.sum(squares**2))
    is_significant = product_sum > 0 and product_sum**2 > _SIGNIFICANCE**2 * product_variance
    return bool(is_significant and between > max(critical_ratio, _MAX_VARIANCE_RATIO) * within)


def require_independent_chains(argument: str, draws: Array) -> None:
    """Raise `InputError` if `draws` (chain, draw, ...) are transposed, interleaved or dependent across chains."""
    chain_count, length = draws.shape[:2]
    for series in _winsorise_elements(draws):
        if chain_count > length and has_correlated_neighbours(series):
            raise InputError(
                f"{argument} has {chain_count} chains of {length} draws, and adjacent chains are correlated: the axes "
                "are probably (draw, chain), as from emcee's get_chain(); pass draws.swapaxes(0, 1)"
            )
        if period := find_period(series):
            raise InputError(
                f"{argument} is most autocorrelated at lag {period}: it probably interleaves {period} chains, as "
                "emcee's get_chain(flat=True) does; pass each chain or walker along the first axis"
            )
        if any(has_common_component(series, count) for count in _BLOCK_COUNTS):
            raise InputError(
                f"{argument} has chains that are correlated with each other, so their effective sample size is "
                "unknown; check that the axes are (chain, draw), give each chain its own seed and discard the "
                "warm-up, or pass one walker of each independent run"
            )
