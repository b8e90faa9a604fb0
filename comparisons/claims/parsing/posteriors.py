"""Reads a closed form's `Posterior`. Everything that it holds is a stated claim."""

from math import prod
from typing import Any

import numpy as np

from ....closed_form import Posterior
from ....closed_form import validation as valid
from ....closed_form.records import Estimates, Sampler
from ....closed_form.validation import InputError
from ...core.space import ParameterSpace, wrap_angle
from ..specification import DENSITY_KEY, LOG_EVIDENCE_KEY, ClaimedDistribution, ClaimSpecification
from .distributions import add_marginal, read_distribution
from .log_densities import LogDensityAdapter, has_named_parameters
from .precision import get_machine_epsilon
from .values import read_names, read_value, split_complex


def _add_summary(specification: ClaimSpecification, kind: str, name: str, value: Any, space: ParameterSpace) -> None:
    argument = f"claim.{kind}[{name!r}]"
    if kind != "mmae" and not np.isfinite(np.asarray(value)).all():  # a median always exists
        specification.absent.add((kind, name))
        return
    if kind == "sd" and name in space.complex_names and not np.iscomplexobj(value):
        raise InputError(f"{argument} must be complex, as {name} is: sd of the real part + 1j * sd of the imaginary")
    target = specification.sd if kind == "sd" else specification.estimates[kind]
    target[name] = read_value(argument, value, name, space)
    specification.set_machine_epsilon((kind, name), get_machine_epsilon(value))


def _read_sampler(sampler: Sampler, space: ParameterSpace) -> ClaimedDistribution:
    names = tuple(read_names("claim.sample", sampler(np.random.default_rng(0), 2), space))
    shapes = {name: space.shape(name) for name in names}

    def sample(rng: np.random.Generator, size: int) -> Estimates:
        draws = {}
        for name, values in read_names("claim.sample", sampler(rng, size), space).items():
            argument = f"claim.sample's {name}"
            array = (split_complex if name in space.complex_names else valid.numbers)(argument, values)
            if array.size != size * prod(shapes[name]):
                raise InputError(f"{argument} has shape {array.shape}, but must have shape {(size, *shapes[name])}")
            array = array.reshape(size, *shapes[name])
            draws[name] = wrap_angle(array, space.angles[name]) if name in space.angles else array
        return draws

    return ClaimedDistribution(names, sample, joint=sum(map(prod, shapes.values())) > 1, covered_by_density=True)


def _add_density(specification: ClaimSpecification, logpdf: Any, space: ParameterSpace) -> None:
    names = specification.names
    if not space.free or has_named_parameters(logpdf, space.free) or not names or set(space.free) <= set(names):
        specification.normalised = specification.vectorized = True
        specification.logpdf = LogDensityAdapter("claim.logpdf", logpdf, space.free, specification)
    else:
        specification.has_unmatched_density = True


def add_posterior(specification: ClaimSpecification, posterior: Posterior, space: ParameterSpace) -> None:
    """Record every claim of `posterior`. Without a model, those that draws cannot check are implied."""
    if posterior.batched:
        raise InputError("claim holds many posteriors, from batch_axis=; compare takes one")
    for kind in ("mmse", "mmae", "map", "sd"):
        for name, value in read_names(f"claim.{kind}", getattr(posterior, kind), space).items():
            _add_summary(specification, kind, name, value, space)
    if posterior.sample is not None:
        specification.laws.append(_read_sampler(posterior.sample, space))
    for name, distribution in read_names("claim.marginals", posterior.marginals, space).items():
        parsed = read_distribution(f"claim.marginals[{name!r}]", distribution, name, space)
        add_marginal(specification, name, parsed, space)
    if posterior.logpdf is not None:
        _add_density(specification, posterior.logpdf, space)
    if posterior.log_evidence is not None:
        specification.log_evidence = valid.scalar("claim.log_evidence", posterior.log_evidence)
        specification.set_machine_epsilon(LOG_EVIDENCE_KEY, get_machine_epsilon(posterior.log_evidence))

    if not space.free:
        specification.implied |= {("map", name) for name in specification.estimates["map"]} | specification.absent
        if specification.logpdf is not None:
            specification.implied.add(DENSITY_KEY)
        if specification.log_evidence is not None:
            specification.implied.add(LOG_EVIDENCE_KEY)
