"""What a closed form returns."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .validation import Array

type Estimates = dict[str, Array]
type Sampler = Callable[[np.random.Generator, int], Estimates]


def _to_array(value: Any) -> Any:
    """A floating-point array or scalar. Labels, precision and imaginary parts are kept, since they are claims too."""
    if hasattr(value, "dims") or hasattr(value, "axes"):  # xarray or pandas
        return value
    array = np.asarray(value)
    return (array if array.dtype.kind in "fc" else array.astype(float))[()]


def _to_arrays(values: Mapping[str, ArrayLike]) -> Estimates:
    return {name: _to_array(value) for name, value in values.items()}


class Posterior:
    """A posterior and its Bayes estimators, each a dict from a variable's name to its value.

    An estimator that does not exist is infinite or NaN, and `compare` checks that it does not.

    Attributes:
        mmse, mmae, map: The mean, the element-wise median and the joint mode.
        sd: The standard deviation of each element.
        log_evidence: log p(data). The argument is a number, or a function that computes it on first use.
        logpdf: The joint log density of the free variables, passed by name; leading axes are many points.
        sample: `sample(rng, size)` gives independent draws.
        marginals: SciPy distributions of single variables, where they have a standard family.
        batched: Whether this holds many posteriors, from `batch_axis=`.
    """

    def __init__(
        self,
        *,
        mmse: Mapping[str, ArrayLike],
        mmae: Mapping[str, ArrayLike],
        map: Mapping[str, ArrayLike],
        sd: Mapping[str, ArrayLike],
        log_evidence: Callable[[], ArrayLike] | ArrayLike | None = None,
        logpdf: Callable[..., Any] | None = None,
        sample: Sampler | None = None,
        marginals: Mapping[str, Any] | None = None,
        batched: bool = False,
    ) -> None:
        self.mmse, self.mmae, self.map, self.sd = (_to_arrays(values) for values in (mmse, mmae, map, sd))
        self.logpdf = None if batched else logpdf
        self.sample = None if batched else sample
        self.marginals = dict(marginals or {})
        self.batched = batched
        self._log_evidence = log_evidence

    @cached_property
    def log_evidence(self) -> Array | None:
        """log p(data), computed on first use. None under an improper prior, which has no evidence."""
        value = self._log_evidence() if callable(self._log_evidence) else self._log_evidence
        return None if value is None else _to_array(value)

    def __repr__(self) -> str:
        with np.printoptions(threshold=8, legacy="1.25"):
            return f"{type(self).__name__}(mmse={self.mmse}, mmae={self.mmae}, map={self.map}, sd={self.sd})"


class GaussianPosterior(Posterior):
    """A Gaussian posterior of one variable, whose mean, median and mode coincide."""

    def __init__(
        self, name: str, mean: Array, sd: Array, *, cov: Callable[[], Array], bayes_mse: float, **rest: Any
    ) -> None:
        super().__init__(mmse={name: mean}, mmae={name: mean}, map={name: mean}, sd={name: sd}, **rest)
        self.mean = mean
        self.bayes_mse = bayes_mse
        self._cov = cov

    @cached_property
    def cov(self) -> Array:
        """The full covariance matrix, built on first use."""
        return self._cov()


def from_distribution(
    name: str,
    distribution: Any,
    *,
    mean: ArrayLike,
    median: ArrayLike,
    mode: ArrayLike,
    variance: ArrayLike,
    log_evidence: ArrayLike,
) -> Posterior:
    """The posterior of one scalar whose family SciPy knows. Array-valued estimates mean a batch."""
    return Posterior(
        mmse={name: mean},
        mmae={name: median},
        map={name: mode},
        sd={name: np.sqrt(variance)},
        log_evidence=lambda: log_evidence,
        logpdf=lambda **values: distribution.logpdf(values[name]),
        sample=lambda rng, size: {name: distribution.rvs(size=size, random_state=rng)},
        marginals={name: distribution},
        batched=np.ndim(mean) > 0,
    )
