"""Variable elimination on discrete factors in the log domain (Dechter, "Bucket elimination", 1999).

Eliminating a variable adds the factors that hold it and sums or maximises over it. The cost is that of the largest
table so formed: K² for a chain with K states, as in the forward-backward and Viterbi algorithms.
"""

from collections.abc import Callable, Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from ...closed_form.validation import Array
from ..core.structure import Factor

_MAX_TOTAL_SIZE = 10_000_000  # entries of all tables: 80 MB, and about a second


class _Bucket(NamedTuple):
    """The sum of the factors that held `variable` when it was eliminated. Its variables are in increasing order."""

    variable: int
    factor: Factor


def find_elimination_order(factors: Sequence[Factor], sizes: Array) -> list[int] | None:
    """A greedy order that keeps each table smallest, or None if the tables would exceed the limit on size."""
    neighbours = {variable: {variable} for variable in range(len(sizes))}
    for factor in factors:
        for variable in factor.variables:
            neighbours[variable].update(factor.variables)

    def compute_table_size(variable: int) -> int:
        return prod(int(sizes[other]) for other in neighbours[variable])

    table_sizes = {variable: compute_table_size(variable) for variable in neighbours}
    order, total_size = [], 0
    while table_sizes:
        variable = min(table_sizes, key=table_sizes.__getitem__)
        total_size += table_sizes.pop(variable)
        if total_size > _MAX_TOTAL_SIZE:
            return None
        order.append(variable)
        remaining = neighbours.pop(variable) - {variable}
        for other in remaining:
            neighbours[other] = (neighbours[other] | remaining) - {variable}
            table_sizes[other] = compute_table_size(other)
    return order


def _align(factor: Factor, variables: tuple[int, ...]) -> Array:
    """The factor's table with one axis for each of `variables`, a sorted superset of its own."""
    return np.expand_dims(factor.table, tuple(axis for axis, v in enumerate(variables) if v not in factor.variables))


def _eliminate(
    factors: Sequence[Factor], sizes: Array, order: Sequence[int], reduce: Callable[..., Array]
) -> list[_Bucket]:
    rank = {variable: index for index, variable in enumerate(order)}
    pending = {variable: [Factor((variable,), np.zeros(sizes[variable]))] for variable in order}
    for factor in factors:
        pending[min(factor.variables, key=rank.__getitem__)].append(factor)
    buckets = []
    for variable in order:
        variables = tuple(sorted({other for factor in pending[variable] for other in factor.variables}))
        table = np.asarray(sum(_align(factor, variables) for factor in pending.pop(variable)))
        buckets.append(_Bucket(variable, Factor(variables, table)))
        if remaining := tuple(other for other in variables if other != variable):
            message = Factor(remaining, reduce(table, axis=variables.index(variable)))
            pending[min(remaining, key=rank.__getitem__)].append(message)
    return buckets


def maximize_factors(factors: Sequence[Factor], sizes: Array, order: Sequence[int]) -> Array:
    """The state, counted from 0 in each variable, that maximises the sum of `factors`."""
    state = np.zeros(len(sizes), dtype=int)
    for variable, (variables, table) in reversed(_eliminate(factors, sizes, order, np.max)):
        state[variable] = table[tuple(slice(None) if v == variable else state[v] for v in variables)].argmax()
    return state


def compute_marginals(factors: Sequence[Factor], sizes: Array, order: Sequence[int]) -> list[Array]:
    """The probabilities of each variable's values under exp(Σ factors), normalised.

    A bucket gives its variable's distribution conditional on the others in it. Those are eliminated later, so in
    reverse order their joint distribution is known from the bucket of the first of them.
    """
    rank = {variable: index for index, variable in enumerate(order)}
    joints: dict[int, Factor] = {}

    def marginalize(joint: Factor, kept: tuple[int, ...]) -> Factor:
        return Factor(kept, joint.table.sum(axis=tuple(i for i, v in enumerate(joint.variables) if v not in kept)))

    for variable, (variables, table) in reversed(_eliminate(factors, sizes, order, np.logaddexp.reduce)):
        log_total = np.logaddexp.reduce(table, axis=variables.index(variable), keepdims=True)
        joint = np.exp(table - np.where(log_total > -np.inf, log_total, 0))
        if remaining := tuple(other for other in variables if other != variable):
            joint = joint * _align(marginalize(joints[min(remaining, key=rank.__getitem__)], remaining), variables)
        joints[variable] = Factor(variables, joint)
    return [marginalize(joints[variable], (variable,)).table for variable in range(len(sizes))]


def compute_log_sum(factors: Sequence[Factor], sizes: Array, order: Sequence[int], state: Array) -> float:
    """log Σ exp(Σ factors) over all states, minus Σ factors at `state`."""
    buckets = _eliminate(factors, sizes, order, np.logaddexp.reduce)
    log_sum = sum(np.logaddexp.reduce(table) for _, (variables, table) in buckets if len(variables) == 1)
    return float(log_sum - sum(table[tuple(state[list(variables)])] for variables, table in factors))
