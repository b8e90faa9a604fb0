"""The search for a density's modes and their widths, from the model alone, in unconstrained coordinates."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...closed_form.validation import EPS, Array
from ..core.model import LogDensity
from ..numerics.line_search import LOG_SPACED_OFFSETS, MAX_PEAKS, Peak, find_peaks, replace_coordinate
from ..numerics.newton import Termination
from .local_search import LocalSearch
from .maxima import (
    MIN_START_COUNT,
    Maximum,
    MaximumSet,
    count_singletons,
    has_saturated,
    mark_degenerate,
    rank_modes,
)
from .mode import Mode, ModeSearchResult
from .widths import estimate_rounding_noise, find_narrowest_widths
from .work import CountingDensity

_MAX_OPERATIONS = 2e9  # of one search: about two seconds
_TYPICAL_ITERATIONS = 10  # of one Newton run, to predict its cost
_LINE_SEARCH_POINTS = 20  # in one Newton iteration
_SWEEP_POINTS = 50  # for each discrete coordinate in one run
_FIRST_START_COUNT = 24  # leaves MIN_START_COUNT runs when a third of them fail
_MAX_WORK_EXTENSION = 4  # of the work limit, to afford those starts: a search with too few can confirm nothing
_MULTIMODAL_START_COUNT = 96  # the least number once there are several maxima, since more are then likely
_MAX_START_COUNT = 384
_MIN_EXTRA_RUNS = 2  # made even if the work limit allows none
_START_JITTER = 0.3  # of a resampled start, in units of the spread of the given starts
_MAX_MERGING_NOISE = 0.01  # a larger estimate comes from a non-differentiable point, and would merge distinct maxima

# In widths of the first mode. A mode that the prior rarely visits still dominates the density far out on its side.
_FAR_SPREADS = np.array([[300], [30], [1e4], [8]])
_PEAKS_PER_AXIS = 3
_MAX_WIDTH = 1e100  # stands for the infinite width of a constant density
_NARROW_PEAK_RATIO = 0.01  # a peak at a known mode is another mode if it is this much narrower
_LINE_GRID_COUNTS = (256, 1024, 4096)  # of successive scans of a line with several peaks

_EXTRAPOLATION_FACTORS = np.array([1, 2, 4, 16, 64, 1024])  # reciprocals of the mass of a missed mode
_MAX_EXTRAPOLATED_VALUES = 240  # points times coordinates
_MIN_KNOWN_DISTANCE = 0.5  # in widths: a nearer point leads to the known mode
_MIN_REPLACING_GAIN = 0.5  # in log density: more than the error of a scan, so that a known mode keeps its point
_MAX_MEASURED_DIMENSION = 200  # measuring the widths at a point costs about as much as three Newton iterations


def _is_line(density: LogDensity) -> bool:
    return density.coordinate_count == density.continuous_count == 1


def _estimate_spread(points: Array) -> Array:
    """The median absolute deviation of each column, or 1 where that is zero."""
    spread = np.median(np.abs(points - np.median(points, axis=0)), axis=0)
    return np.where(spread > 0, spread, 1)


def _unconstrain_candidates(density: LogDensity, point: Array, coordinate: int, candidates: Array | None) -> Array:
    """The values of one coordinate at which its constrained value equals each of `candidates`."""
    if candidates is None:
        return np.empty(0)
    constrained = density.constrain(point[None])[0]
    if len(constrained) != density.coordinate_count:
        return np.empty(0)
    return density.unconstrain(replace_coordinate(constrained, coordinate, candidates))[:, coordinate]


def _scan_axis(density: LogDensity, point: Array, coordinate: int, positions: Array) -> list[Peak]:
    peaks = find_peaks(lambda values: density.log_density(replace_coordinate(point, coordinate, values)), positions)
    return [peak._replace(width=min(peak.width, _MAX_WIDTH)) for peak in peaks]


def _scan_line(density: LogDensity, positions: Array, starts: Array) -> list[Mode]:
    """The modes of a density with one coordinate. Each of `starts` (n, 1) is a hit of the mode nearest to it."""
    peaks = _scan_axis(density, starts[0], 0, positions)
    if not peaks:
        return []
    owners = np.argmin([np.abs(starts[:, 0] - peak.position) / peak.width for peak in peaks], axis=0)
    return [
        Mode(np.array([peak.position]), peak.log_density, np.array([[peak.width]]), hit_count=max(int(count), 1))
        for peak, count in zip(peaks, np.bincount(owners, minlength=len(peaks)), strict=True)
    ]


def _merge_modes(found: MaximumSet, modes: list[Mode]) -> list[Mode]:
    for mode in modes:
        found.add(Maximum(mode, Termination.STALLED))
    return [maximum.mode for maximum in found.maxima]


def _search_line(
    density: LogDensity, starts: Array, rng: np.random.Generator, candidates: Array | None, *, is_unimodal: bool
) -> ModeSearchResult:
    """Scan at every scale. With several peaks, scan on finer grids until one finds no more peaks than the last."""
    parts = [starts[:, 0], LOG_SPACED_OFFSETS[::2], starts[0, 0] + LOG_SPACED_OFFSETS[1::2]]
    if not is_unimodal:
        parts.append(_unconstrain_candidates(density, starts[0], 0, candidates))
    positions = np.concatenate(parts)
    modes = _scan_line(density, positions, starts)
    noise = estimate_rounding_noise(density, max(modes, key=lambda mode: mode.log_mass), rng)
    if is_unimodal or len(modes) == 1:
        return ModeSearchResult((modes[0],), starts, noise, len(positions), is_saturated=True)
    counting, is_saturated = CountingDensity(density, _MAX_OPERATIONS), False
    modes = _merge_modes(MaximumSet(density, noise), modes)
    for grid_count in _LINE_GRID_COUNTS:
        if grid_count * density.operation_count > counting.remaining_operations:
            break
        previous_count, peak_positions = len(modes), [mode.point[0] for mode in modes]
        grid = np.quantile(np.append(starts, peak_positions), np.linspace(0, 1, grid_count))
        positions = np.concatenate([positions, peak_positions, grid])
        peaks = _scan_line(counting, positions, starts)
        modes = _merge_modes(MaximumSet(density, noise), peaks)
        if is_saturated := len(modes) <= previous_count and (len(peaks) < MAX_PEAKS or len(modes) == 1):
            break
    return ModeSearchResult(rank_modes(modes), starts, noise, len(positions), is_saturated)


def _count_affordable_runs(density: CountingDensity) -> int:
    """How many local searches the remaining work is predicted to allow."""
    dimension, discrete_count = density.continuous_count, density.coordinate_count - density.continuous_count
    iteration = (2 * dimension + 1) * density.gradient_operations + _LINE_SEARCH_POINTS * density.operation_count
    run = _TYPICAL_ITERATIONS * iteration + _SWEEP_POINTS * discrete_count * density.operation_count
    return int(max(density.remaining_operations, 0) // run)


def _resample_starts(density: LogDensity, starts: Array, mode: Mode, count: int, rng: np.random.Generator) -> Array:
    """Up to `count` new starts with positive density.

    They take each coordinate from a random one of `starts`, with noise. If that leaves the support too often, draws
    around `mode` complete them.
    """
    dimension, shape = density.continuous_count, (4 * count, density.coordinate_count)
    points = np.take_along_axis(starts, rng.integers(len(starts), size=shape), axis=0)
    jitter = _START_JITTER * _estimate_spread(starts) * rng.standard_normal(shape)
    jitter[:, dimension:] = np.round(jitter[:, dimension:])
    points = np.clip(points + jitter, *density.limits)
    if dimension:
        points = np.vstack([points, mode.draw_points(rng, 4 * count, spread=3.0)])
    return points[density.log_density(points) > -np.inf][:count]


def _draw_far_points(density: LogDensity, mode: Mode, count: int, rng: np.random.Generator) -> Array:
    """Up to `count` points with positive density, in opposite pairs far from `mode`."""
    points = mode.draw_points(rng, len(_FAR_SPREADS), _FAR_SPREADS)
    points = np.stack([points, 2 * mode.point - points], axis=1).reshape(-1, density.coordinate_count)[:count]
    return points[density.log_density(points) > -np.inf]


def _search_along_axes(
    density: CountingDensity, search: LocalSearch, starts: Array, candidates: Array | None, max_count: int
) -> None:
    """Scan the axes through the highest mode, and maximise from the other peaks: Newton steps miss narrow ones."""
    modes = [maximum.mode for maximum in mark_degenerate(density, search.found.maxima)]
    best = max(modes, key=lambda mode: (not mode.is_degenerate, mode.log_density))
    points, bases = [], []
    for j in range(min(density.continuous_count, max_count)):
        near = best.point[j] + best.scales[j] * LOG_SPACED_OFFSETS
        positions = np.concatenate([starts[:, j], near, _unconstrain_candidates(density, best.point, j, candidates)])
        for peak in _scan_axis(density, best.point, j, positions)[:_PEAKS_PER_AXIS]:
            point = replace_coordinate(best.point, j, np.array([peak.position]))[0]
            is_narrow = peak.width < _NARROW_PEAK_RATIO * best.scales[j] / best.condition
            if is_narrow or best.distance(point) > _MIN_KNOWN_DISTANCE:
                points.append(point)
                bases.append(np.diag(replace_coordinate(best.scales, j, np.array([peak.width]))[0]))
        if density.is_exhausted():
            break
    if points:
        search.run(np.array(points[:max_count]), np.array(bases[:max_count]))


def _needs_more_starts(maxima: list[Maximum], start_count: int) -> bool:
    if start_count >= _MULTIMODAL_START_COUNT and count_singletons(maxima) > start_count / 2:
        return False  # there are more maxima than _MAX_START_COUNT starts could each reach twice
    reached_count = sum(1 for maximum in maxima if maximum.start_hits and not maximum.is_unfinished)
    return not has_saturated(maxima, start_count) or (reached_count > 1 and start_count < _MULTIMODAL_START_COUNT)


def _search_from_many_starts(
    density: CountingDensity, search: LocalSearch, starts: Array, rng: np.random.Generator, candidates: Array | None
) -> int:
    """Continue a search that has run from starts[0]. Returns the number of completed runs from dispersed starts."""
    basis = np.diag(_estimate_spread(starts[:, : density.continuous_count]))
    first_mode = search.found.maxima[0].mode
    if _FIRST_START_COUNT / _MAX_WORK_EXTENSION <= (run_count := _count_affordable_runs(density)) < _FIRST_START_COUNT:
        density.remaining_operations *= _FIRST_START_COUNT / run_count
    batch_size = int(np.clip(_count_affordable_runs(density), _MIN_EXTRA_RUNS, _FIRST_START_COUNT))
    density.remaining_operations = max(density.remaining_operations, _MAX_OPERATIONS / 2)
    unused = starts[1:][rng.permutation(len(starts) - 1)]
    points, unused = unused[:batch_size], unused[batch_size:]
    if len(points) < min(batch_size, MIN_START_COUNT):
        points = np.vstack([points, _resample_starts(density, starts, first_mode, batch_size - len(points), rng)])
    start_count = 1 + (search.run(points, basis, start_hits=1) if len(points) else 0)
    if density.continuous_count:
        if len(far_points := _draw_far_points(density, first_mode, batch_size, rng)):
            search.run(far_points, basis)
        _search_along_axes(density, search, starts, candidates, batch_size)
    attempt_count = 1 + len(points)
    while _needs_more_starts(mark_degenerate(density, search.list_maxima()), start_count):
        batch_size = min(attempt_count, _MAX_START_COUNT - attempt_count, _count_affordable_runs(density))
        if batch_size < _MIN_EXTRA_RUNS:
            break
        points = np.vstack([unused, _resample_starts(density, starts, first_mode, batch_size, rng)])[:batch_size]
        unused, attempt_count = unused[batch_size:], attempt_count + batch_size
        start_count += search.run(points, basis, start_hits=1) if len(points) else 0
    return start_count


def find_modes(
    density: LogDensity,
    starts: Array,
    rng: np.random.Generator,
    *,
    is_unimodal: bool = False,
    candidates: Array | None = None,
) -> ModeSearchResult:
    """Find the modes by a multi-start search, which adds starts until it saturates or reaches its work limit.

    A density with one continuous coordinate is scanned instead, and each position of the scan counts as a start.

    Args:
        starts: Points with positive density, best first. Shape (n, coordinate_count).
        is_unimodal: Whether the caller has proved that there is one mode. One local search then suffices.
        candidates: Constrained values at which a narrow peak is likely in any coordinate. Shape (m,).
    """
    if _is_line(density):
        return _search_line(density, starts, rng, candidates, is_unimodal=is_unimodal)
    counting = CountingDensity(density, _MAX_OPERATIONS)
    start_value = density.log_density(starts[0]).item()
    search = LocalSearch(counting, MaximumSet(counting, noise=4 * EPS * (abs(start_value) + 1)))
    basis = np.diag(_estimate_spread(starts[:, : density.continuous_count]))
    search.run(starts[:1], basis, start_hits=1)
    if not search.found.maxima:  # the basis underflowed
        search.found.add(Maximum(Mode(starts[0], start_value, basis), Termination.WORK_LIMIT))
    first_mode = search.found.maxima[0].mode
    noise = estimate_rounding_noise(density, first_mode, rng)
    if is_unimodal:
        return ModeSearchResult((first_mode,), starts, noise, start_count=1, is_saturated=True)
    search.found.noise = min(noise, _MAX_MERGING_NOISE)
    start_count = _search_from_many_starts(counting, search, starts, rng, candidates)
    maxima = mark_degenerate(density, search.list_maxima())
    modes = rank_modes([maximum.mode for maximum in maxima])
    if modes[0].point is not first_mode.point:
        noise = estimate_rounding_noise(density, modes[0], rng)
    return ModeSearchResult(modes, starts, noise, start_count, has_saturated(maxima, start_count))


def _replace_modes(density: LogDensity, known: ModeSearchResult, modes: Sequence[Mode]) -> ModeSearchResult:
    """The noise belongs to the bulk, so it is measured again if another mode has become the heaviest."""
    ranked, noise = rank_modes(modes), known.noise
    if ranked[0].point is not known.modes[0].point:
        noise = estimate_rounding_noise(density, ranked[0], np.random.default_rng(0))
    return replace(known, modes=ranked, noise=noise)


def find_modes_from_points(
    density: LogDensity, known: ModeSearchResult, points: Array, bases: Array | None = None
) -> ModeSearchResult:
    """Maximise from each of `points`, and merge the maxima into `known`.

    A known mode that is reached again gains hits, and keeps its `point` array unless a clearly higher one is found.
    `start_count` and `is_saturated` describe the search from the dispersed starts, so they do not change.

    Args:
        points: Shape (n, coordinate_count). Those that are not finite or have zero density are ignored.
        bases: The approximate basis of the peak at each point, of shape (n, continuous_count, continuous_count).
            By default the widths are measured, down to 1e-8 of those of the first known mode.
    """
    is_usable = np.isfinite(points).all(axis=1)
    if is_usable.any():
        is_usable[is_usable] = density.log_density(points[is_usable]) > -np.inf
    if not is_usable.any():
        return known
    points, heaviest = points[is_usable], known.modes[0]
    counting = CountingDensity(density, _MAX_OPERATIONS)
    found = MaximumSet(counting, min(known.noise, _MAX_MERGING_NOISE), _MIN_REPLACING_GAIN)
    found.maxima = [Maximum(mode, Termination.STALLED) for mode in known.modes]
    if _is_line(density):
        positions = points + heaviest.scales * LOG_SPACED_OFFSETS[::2]
        modes = _merge_modes(found, _scan_line(density, np.append(points, positions), points))
        return _replace_modes(density, known, modes)
    if bases is not None:
        bases = bases[is_usable]
    elif 0 < density.continuous_count <= _MAX_MEASURED_DIMENSION:
        bases = find_narrowest_widths(counting, points, heaviest.scales)[:, None] * np.eye(density.continuous_count)
    search = LocalSearch(counting, found)
    search.run(points, heaviest.basis if bases is None else bases)
    maxima = mark_degenerate(density, search.list_maxima())
    return _replace_modes(density, known, [maximum.mode for maximum in maxima])


def extrapolate_points(density: LogDensity, known: ModeSearchResult, constrained: Array) -> Array:
    """Start points at the constrained vectors (n, size) and beyond them, as seen from the heaviest mode.

    A correct mean that differs from that of the known modes lies between them and a mode that was missed. Points
    with zero density or near a known mode are left out.
    """
    centre = density.constrain(known.modes[0].point[None])
    targets = centre + _EXTRAPOLATION_FACTORS[:, None, None] * (constrained - centre)
    points = density.unconstrain(targets.reshape(-1, centre.shape[1]))
    points[:, density.continuous_count :] = np.round(points[:, density.continuous_count :])
    points = points[np.isfinite(points).all(axis=1)]
    points = points[np.min([mode.distance(points) for mode in known.modes], axis=0) > _MIN_KNOWN_DISTANCE]
    if len(points):
        points = points[density.log_density(points) > -np.inf]
    return points[: max(_MIN_EXTRA_RUNS, _MAX_EXTRAPOLATED_VALUES // density.coordinate_count)]


def create_prior_guide(density: LogDensity, known: ModeSearchResult) -> ModeSearchResult:
    """A substitute for `known` whose one mode has the position and spread of the starts, to initialise a sampler."""
    start = known.starts[len(known.starts) // 2]
    basis = np.diag(_estimate_spread(known.starts[:, : density.continuous_count]))
    return replace(known, modes=(Mode(start, density.log_density(start).item(), basis),))
