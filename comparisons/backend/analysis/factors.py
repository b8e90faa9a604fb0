"""The terms of a discrete log density as tables."""

from collections.abc import Callable, Sequence
from math import prod

import numpy as np

from ....closed_form.validation import Array
from ...core.structure import Factor

_MAX_TABLE_SIZE = 100_000  # entries of one term, each of which costs one evaluation of the whole graph
_MAX_WORK = 1e9  # operations over all tables: a few seconds


def _colour_variables(scopes: Sequence[tuple[int, ...]], variable_count: int) -> Array:
    """A greedy colouring in which the variables of each scope have distinct colours."""
    neighbours: list[set[int]] = [set() for _ in range(variable_count)]
    for scope in scopes:
        for variable in scope:
            neighbours[variable].update(scope)
    colours = np.full(variable_count, -1)
    for variable, adjacent in enumerate(neighbours):
        colours[variable] = min(set(range(len(adjacent) + 1)) - {colours[other] for other in adjacent})
    return colours


def tabulate_terms(
    evaluate: Callable[[Array], Array], scopes: Sequence[tuple[int, ...]], limits: Array, operation_count: int
) -> list[Factor] | None:
    """One table for each distinct scope, or None if that exceeds the limits on size and work.

    Variables of one colour share no term, so they can all take the same value at once. A chain with K states thus
    needs K² evaluations, whatever its length.

    Args:
        evaluate: Maps states of shape (n, variable) to the value of each term, of shape (n, term).
        scopes: The variables on which each term depends.
        limits: The least and greatest value of each variable. Shape (2, variable).
        operation_count: The cost of `evaluate` for one state.
    """
    sizes = (limits[1] - limits[0] + 1).astype(int)
    colours = _colour_variables(scopes, len(sizes))
    terms_by_colours: dict[tuple[int, ...], list[int]] = {}
    for term, scope in enumerate(scopes):
        terms_by_colours.setdefault(tuple(sorted(colours[list(scope)])), []).append(term)
    shapes = {used: [int(sizes[colours == colour].max()) for colour in used] for used in terms_by_colours}
    state_counts = [prod(shape) for shape in shapes.values()]
    if max(state_counts, default=0) > _MAX_TABLE_SIZE or sum(state_counts) * operation_count > _MAX_WORK:
        return None

    tables: dict[tuple[int, ...], Array] = {}
    for used, terms in terms_by_colours.items():
        offsets = np.zeros((prod(shapes[used]), colours.max() + 1))
        offsets[:, list(used)] = np.indices(shapes[used]).reshape(len(used), -1).T
        values = evaluate(np.minimum(limits[0] + offsets[:, colours], limits[1]))
        for term in terms:
            scope = scopes[term]
            table = values[:, term].reshape(shapes[used]).transpose([used.index(colours[v]) for v in scope])
            tables[scope] = tables.get(scope, 0) + table[tuple(slice(sizes[v]) for v in scope)]
    return [Factor(scope, np.where(np.isnan(table), -np.inf, table)) for scope, table in tables.items()]
