"""The data sets of an estimator study: the user's own, plain simulations, and extreme ones."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

import numpy as np

from ...closed_form.validation import InputError
from .model_factory import Data, is_integer_array
from .simulation import JointSampler

# Extremes are selected from this many further simulations for each plain one, within a limit of 32 MB.
_POOL_FACTOR = 4
_MAX_POOL_VALUES = 4_000_000


class Origin(StrEnum):
    SUPPLIED = "supplied"
    SIMULATED = "simulated"
    EXTREME = "extreme"
    CONSTRUCTED = "constructed"  # may be impossible under the model, so it counts only if it refutes


@dataclass
class Dataset:
    data: Data
    origin: Origin
    truths: list[Data] = field(default_factory=list)  # of each plain simulation that gave these data


def _generate_extremes(pool: Sequence[Data]) -> Iterator[tuple[Data, Origin]]:
    """The data sets of `pool` with the lowest and highest statistics, and for counts some at their limits."""
    for name, first_value in pool[0].items():
        values = np.array([np.ravel(data[name]) for data in pool])
        if not values.size:
            continue
        for statistic in (np.sum, np.min, np.max, np.ptp):
            order = np.argsort(statistic(values, axis=1), kind="stable")
            yield from ((pool[index], Origin.EXTREME) for index in (order[0], order[-1]))
        if is_integer_array(values):
            zeros = np.zeros_like(values[0])
            leading_zero, single_one = np.append(0, values[0, 1:]), np.append(1, zeros[1:])
            for counts in (zeros, values.min(axis=0), values.max(axis=0), leading_zero, single_one):
                yield pool[0] | {name: counts.reshape(np.shape(first_value))}, Origin.CONSTRUCTED


def list_supplied_datasets(datasets: Any) -> list[Any]:
    """Validate the argument `datasets`, but not its entries."""
    if datasets is None:
        return []
    if isinstance(datasets, Mapping | str) or not isinstance(datasets, Iterable) or hasattr(datasets, "columns"):
        raise InputError("datasets must be a list of data sets, each a dict from observed names to values")
    if not (supplied := list(datasets)):
        raise InputError("datasets is empty")
    return supplied


def collect_datasets(
    joint: JointSampler,
    supplied: Sequence[Data],
    simulation_count: int,
    names: Sequence[str],
    rng: np.random.Generator,
    *,
    with_extremes: bool,
) -> tuple[list[Dataset], str]:
    """Return the distinct data sets, and the result of `joint.find_mismatch`. With a mismatch they hold no truths."""
    distinct: dict[tuple[Any, ...], Dataset] = {}

    def add_dataset(data: Data, origin: Origin) -> Dataset:
        key = tuple((np.shape(data[name]), np.asarray(data[name]).tobytes()) for name in joint.factory.example)
        return distinct.setdefault(key, Dataset(data, origin))

    for data in supplied:
        add_dataset(data, Origin.SUPPLIED)
    if not simulation_count:
        return list(distinct.values()), ""
    simulations = joint.simulate(rng, simulation_count, [*joint.factory.base.free, *names])
    mismatch = joint.find_mismatch(simulations)
    for truth, data in simulations:
        dataset = add_dataset(data, Origin.SIMULATED)
        if not mismatch:
            dataset.truths.append(truth)
    if with_extremes:
        value_count = sum(np.size(value) for value in joint.factory.example.values())
        pool_size = max(1, min(_POOL_FACTOR * simulation_count, _MAX_POOL_VALUES // (value_count + 1)))
        pool = [data for _, data in [*simulations, *joint.simulate(rng, pool_size, [])]]
        for data, origin in _generate_extremes(pool):
            add_dataset(data, origin)
    return list(distinct.values()), mismatch
