"""Reads the arguments of `compare` into a `ClaimSpecification`."""

from collections.abc import Callable, Mapping
from typing import Any

from ....closed_form import Posterior
from ....closed_form import validation as valid
from ....closed_form.validation import Array, InputError
from ...core.space import ParameterSpace
from ..specification import LOG_EVIDENCE_KEY, ClaimSpecification
from .distributions import add_distribution
from .log_densities import LogDensityAdapter
from .posteriors import add_posterior
from .precision import get_machine_epsilon
from .values import read_names, read_value


def _read_entries(argument: str, estimates: Any, space: ParameterSpace, *, is_map: bool) -> dict[str, Any]:
    if not isinstance(estimates, Mapping):
        example = next(iter(space.names), "theta")
        raise InputError(
            f"{argument} must be a dict from variable names to values, such as {{{example!r}: ...}}, "
            f"not {type(estimates).__name__}"
        )
    if not estimates:
        raise InputError(f"{argument} is empty, so it claims nothing")
    if is_map:  # `pm.find_MAP` repeats each transformed variable on the unconstrained scale
        repeated = {key for key, name in space.transformed_names.items() if name in estimates}
        estimates = {key: value for key, value in estimates.items() if key not in repeated}
    return read_names(argument, estimates, space)


def read_estimates(argument: str, estimates: Any, space: ParameterSpace, *, is_map: bool = False) -> dict[str, Array]:
    """Finite float64 arrays in the shapes of the variables, from a dict of numbers, arrays or labelled arrays.

    Args:
        argument: The name of `estimates` in error messages.
        is_map: Whether to accept the transformed entries that `pm.find_MAP` adds, such as "rate_log__".
    """
    entries = _read_entries(argument, estimates, space, is_map=is_map)
    return {name: read_value(f"{argument}[{name!r}]", value, name, space) for name, value in entries.items()}


def _add_estimates(specification: ClaimSpecification, estimator: str, estimates: Any, space: ParameterSpace) -> None:
    entries = _read_entries(estimator, estimates, space, is_map=estimator == "map")
    for name, value in entries.items():
        key = (estimator, name)
        specification.estimates[estimator][name] = read_value(f"{estimator}[{name!r}]", value, name, space)
        specification.set_machine_epsilon(key, get_machine_epsilon(value))
        for keys in (specification.implied, specification.numerical, specification.absent):
            keys.discard(key)


def read_claim(
    space: ParameterSpace,
    claim: Any = None,
    *,
    logpdf: Callable[..., Any] | None = None,
    log_evidence: float | None = None,
    epsilon: float | None = None,
    **estimates: Any,
) -> ClaimSpecification:
    """Validate the claims among the arguments of `compare`. A value given by keyword replaces that of `claim`.

    Args:
        claim: A `Posterior`, or a dict from variable names to SciPy distributions.
        estimates: For any of `ESTIMATORS`, a dict from variable names to values, or None.
    """
    specification = ClaimSpecification()
    if isinstance(claim, Posterior):
        add_posterior(specification, claim, space)
    elif isinstance(claim, Mapping):
        for name, distribution in read_names("claim", claim, space).items():
            add_distribution(specification, name, distribution, space)
    elif claim is not None:
        raise InputError(
            "claim must be a closed form's posterior or a dict from variable names to SciPy distributions, "
            f"not {type(claim).__name__}"
        )
    for estimator, values in estimates.items():
        if values is not None:
            _add_estimates(specification, estimator, values, space)
    if bool(specification.estimates["mmue"]) != (epsilon is not None):
        raise InputError("mmue and epsilon go together: the MMUE is the centre of a ball of radius epsilon")
    if epsilon is not None:
        specification.epsilon = valid.positive_scalar("epsilon", epsilon)
    if logpdf is not None:
        if specification.logpdf is not None:
            raise InputError("logpdf and claim both give the joint density; pass one of them")
        specification.logpdf = LogDensityAdapter("logpdf", logpdf, space.free, specification)
    if log_evidence is not None:
        specification.log_evidence = valid.scalar("log_evidence", log_evidence)
        specification.set_machine_epsilon(LOG_EVIDENCE_KEY, get_machine_epsilon(log_evidence))
        specification.implied.discard(LOG_EVIDENCE_KEY)
    if not specification.names and specification.logpdf is None and specification.log_evidence is None:
        raise InputError("there is no claim to check: pass claim, mmse, mmae, map, mmue, logpdf or log_evidence")
    return specification
