"""`compare`: one claim against one model, or against one set of draws."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ...closed_form.validation import Array, InputError
from ..backend.model import CompiledModel, build_model
from ..claims.curves import compute_claimed_curves, compute_claimed_sd
from ..claims.parsing.arguments import read_claim
from ..claims.parsing.draws import SuppliedDraws
from ..claims.specification import ClaimSpecification
from ..core import session
from ..core.check import Check
from ..core.model import Model
from ..core.settings import MARGIN, MAX_DRAWS, Settings, read_settings
from ..core.space import ParameterSpace
from ..execution.progress import show_status
from ..modes.problem import create_problem
from ..numerics.threads import limit_blas_threads
from ..reference.posterior import Reference
from ..report.result import Result
from ..verification.sampling_rounds import require_memory
from ..verification.supplied_draws import create_supplied_checks, verify_supplied_draws
from ..verification.verify import Verification, verify_claims

type Values = Mapping[str, Any]


def _create_result(
    checks: Sequence[Check],
    draws: Mapping[str, Array],
    specification: ClaimSpecification,
    space: ParameterSpace,
    settings: Settings,
    **fields: Any,
) -> Result:
    dims = {name: space.dims[name] for name in draws if name in space.dims and None not in space.dims[name]}
    coords = {
        dim: list(labels)
        for name in dims
        for dim, labels in zip(dims[name], space.labels[name], strict=True)
        if labels is not None
    }
    return Result(
        checks,
        settings.seed,
        settings.margin,
        settings.tolerance,
        draws,
        curves=compute_claimed_curves(specification, space, draws, checks),
        bands=compute_claimed_sd(specification, space),
        epsilon=specification.epsilon,
        dims=dims,
        coords=coords,
        **fields,
    )


def _verify(model: Model, specification: ClaimSpecification, settings: Settings) -> tuple[Verification, list[Check]]:
    if settings.sampling == "always":
        require_memory(model, specification.names, settings)
    with show_status() as report_status:
        report_status("searching for modes")
        reference = Reference(create_problem(model, [settings.seed]), specification.names)
        verification = verify_claims(reference, specification, settings, report_status)
        report_status("explaining the result")
        return verification, verification.create_checks(with_hints=True)


def _compare_with_model(model: Model, specification: ClaimSpecification, settings: Settings) -> Result:
    verification, checks = _verify(model, specification, settings)
    chains, draws = verification.sampling.chains, verification.sampling.draws
    fields = {"sampler": chains.sampler, "diverging": chains.diverging} if chains else {}
    values = draws.values if draws else {}
    return _create_result(checks, values, specification, model.space, settings, observed=model.observed, **fields)


def _compare_with_draws(
    supplied: SuppliedDraws,
    model: Model | None,
    specification: ClaimSpecification,
    space: ParameterSpace,
    settings: Settings,
) -> Result:
    names = [*specification.names, *(name for name in space.free if name in supplied.names)]
    draws = supplied.select({name: space.shape(name) for name in names}, space)
    measurements = verify_supplied_draws(draws, specification, space, model, settings)
    model_checks = [] if model is None else _verify(model, specification, replace(settings, sampling="never"))[1]
    checks = create_supplied_checks(measurements, model_checks, specification)
    observed = {} if model is None else model.observed
    return _create_result(checks, draws, specification, space, settings, observed=observed, sampler="supplied")


def compare(
    model: Any,
    claim: Any = None,
    *,
    mmse: Values | None = None,
    mmae: Values | None = None,
    map: Values | None = None,
    mmue: Values | None = None,
    epsilon: float | None = None,
    logpdf: Callable[..., Any] | None = None,
    log_evidence: float | None = None,
    idata: Any = None,
    sample: bool = True,
    margin: float = MARGIN,
    tolerance: float | None = None,
    seed: int | None = None,
    chains: int = 4,
    max_draws: int = MAX_DRAWS,
) -> Result:
    """Check what is claimed about a posterior.

    Args:
        model: A PyMC model, a function that builds one, or None to test only `idata`.
        claim: A closed form's posterior, or a dict from variable names to SciPy distributions.
        mmse, mmae, map, mmue: Dicts from variable names to the claimed mean, element-wise median, joint
            mode, and centre of the Euclidean ball of radius `epsilon` with the most probability.
        logpdf: The claimed joint log density, a function of the free variables by name.
        log_evidence: The claimed log p(data).
        idata: Another sampler's draws, to be tested against the claim in place of sampling.
        sample: False makes the deterministic checks alone.
        margin: The largest error, in posterior sd, that sampling may leave unseen.
        tolerance: The error, in posterior sd, up to which a claim counts as right. The default is 1e-6, or more
            where the claim or the model has less precision.
        seed: The same seed gives the same result, with a warm compile cache. The default is fixed.
        max_draws: The most draws, over all `chains`, in one sampling round.

    >>> import pymc as pm
    >>> with pm.Model() as model:
    ...     rate = pm.Gamma("rate", alpha=2, beta=1)
    ...     counts = pm.Poisson("counts", rate, observed=[0, 1, 2, 0])
    >>> print(compare(model, mmse={"rate": 1.0}, map={"rate": 0.8}, sample=False).verdict)
    agree
    """
    settings = read_settings(margin, tolerance, seed, sample, chains, max_draws)
    if idata is not None and not sample:
        raise InputError("sample=False leaves out every check on draws, but idata asks for them; pass one of the two")
    estimates = {"mmse": mmse, "mmae": mmae, "map": map, "mmue": mmue}

    def read_specification(space: ParameterSpace) -> ClaimSpecification:
        return read_claim(space, claim, logpdf=logpdf, log_evidence=log_evidence, epsilon=epsilon, **estimates)

    compiled = None if model is None else CompiledModel(build_model(model))
    with limit_blas_threads():
        if idata is not None:
            supplied = SuppliedDraws(idata)
            space = supplied.variables if compiled is None else compiled.space
            result = _compare_with_draws(supplied, compiled, read_specification(space), space, settings)
        elif compiled is not None:
            result = _compare_with_model(compiled, read_specification(compiled.space), settings)
        else:
            raise InputError("model is None and there is no idata, so there is nothing to check the claim against")
    session.runner.record(result)
    return result


def assert_agrees(model: Any, claim: Any = None, **arguments: Any) -> Result:
    """`compare`, but raises AssertionError unless the verdict is "agree"."""
    __tracebackhide__ = True
    result = compare(model, claim, **arguments)
    result.assert_agrees()
    return result
