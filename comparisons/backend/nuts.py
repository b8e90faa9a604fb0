"""The adapter to nutpie's NUTS. It holds all use of nutpie and of CPython's C API."""

import ctypes
from collections.abc import Callable
from itertools import count

import numpy as np

from ...closed_form.validation import Array
from ..core.reasons import ReasonCode
from ..core.sampler import Chains, NutsOptions, SamplerError

type LogDensityAndGradient = Callable[[Array], tuple[float, Array]]

_GIL_WAS_HELD = 0  # PyGILState_LOCKED
_LARGE_ENERGY_ERROR = 30  # a transition diverges at 1,000


def _create_recorder(draws: Array) -> Callable[[Array], dict[str, Array]]:
    """The function that nutpie calls once for each draw, on its sampling thread."""
    counter, last_index = count(), len(draws) - 1

    def record(u: Array) -> dict[str, Array]:
        index = next(counter)
        draws[index] = u
        # Python builds and destroys a thread state for every call from a foreign thread, which costs five times as much
        # as a small model's gradient. Holding one for the whole chain avoids that, and no public API does it.
        if index == 0:
            ctypes.pythonapi.PyGILState_Ensure()
        elif index == last_index:
            ctypes.pythonapi.PyGILState_Release(_GIL_WAS_HELD)
        return {}

    return record


def _run_chain(
    evaluate: LogDensityAndGradient, start: Array, seed: int, options: NutsOptions
) -> tuple[Array, Array, Array]:
    """The draws of u, and for each whether it diverged and its largest energy error."""
    import nutpie  # slow to import, and the deterministic methods do not need it
    from nutpie.compiled_pyfunc import from_pyfunc

    draws = np.full((options.tune + options.draws, len(start)), np.nan)
    compiled = from_pyfunc(
        len(start),
        lambda: evaluate,
        lambda *_: _create_recorder(draws),
        [],
        [],
        [],
        make_initial_point_fn=lambda _: start,
    )
    # A blocking call would swallow Ctrl-C and return the draws so far as if they were all.
    running = nutpie.sample(
        compiled,
        draws=options.draws,
        tune=options.tune,
        chains=1,
        cores=1,
        seed=seed,
        target_accept=options.target_accept,
        maxdepth=options.max_tree_depth,
        progress_bar=False,
        return_raw_trace=True,
        blocking=False,
    )
    try:
        (stats,) = running.wait().get_arrow_trace()[1]
    except KeyboardInterrupt, SystemExit:
        running.cancel()
        raise
    except BaseException as error:  # a Rust panic is no Exception
        raise SamplerError(
            ReasonCode.SAMPLER_ERROR(message=f"NUTS stopped: {str(error).partition('\n')[0]}")
        ) from error
    diverging, energy_errors = (
        stats.column(name).to_numpy()[options.tune :] for name in ("diverging", "max_energy_error")
    )
    return draws[options.tune :], diverging, energy_errors


def run_nuts(evaluate: LogDensityAndGradient, options: NutsOptions) -> Chains:
    """Run the chains one after another on a function of u.

    Raises:
        SamplerError: If nutpie fails, or the chains need more than `options.max_evaluations`.
    """
    counter, limit, zero_gradient = count(1), options.max_evaluations, np.zeros(options.starts.shape[1])

    def evaluate_within_limit(u: Array) -> tuple[float, Array]:
        """Past the limit every step diverges at once, so the chain ends within milliseconds."""
        return evaluate(u) if next(counter) <= limit else (-np.inf, zero_gradient)

    runs = []
    for start, seed in zip(options.starts, options.seeds, strict=True):
        runs.append(_run_chain(evaluate_within_limit, start, seed, options))
        if (evaluation_count := next(counter)) > limit:
            raise SamplerError(ReasonCode.WORK_LIMIT(sampler="NUTS", limit=limit))
    points, diverging, energy_errors = map(np.array, zip(*runs, strict=True))
    points = points @ options.basis.T if options.basis.ndim == 2 else np.multiply(points, options.basis, out=points)
    points += options.centre
    return Chains(
        points, diverging, evaluation_count, "NUTS", float(np.mean(np.abs(energy_errors) > _LARGE_ENERGY_ERROR))
    )
