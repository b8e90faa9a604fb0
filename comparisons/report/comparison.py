"""A comparison as a table: one line for each claim, at its worst element."""

from collections.abc import Mapping, Sequence

import numpy as np

from ...closed_form.validation import Array
from ..core.check import LOG_EVIDENCE, Check, group_by_claim, select_decisive_check
from ..core.verdict import Verdict
from .layout import Table

_MIN_DIGITS, _MAX_DIGITS = 5, 17  # significant; 17 identify any float64
_SHOWN_DIFFERENCE = 1e-2  # sd that the printed digits always resolve
_SHOWN_ERROR_FRACTION = 0.1  # of a refuted claim's error, likewise
_MIN_DECIMAL = 0.01  # a smaller error is printed with an exponent
_MAX_LISTED_CLAIMS = 4  # in a note on what results rest on


def format_number(value: float, resolution: float, min_digits: int = _MIN_DIGITS) -> str:
    """With enough digits to show a difference of `resolution`."""
    if np.isnan(value):
        return ""
    needed = np.log10(abs(value) / resolution) if 0 < resolution < abs(value) < np.inf else 0
    return f"{value:.{int(np.clip(np.ceil(needed) + 1, min_digits, _MAX_DIGITS))}g}"


def format_error(value: float) -> str:
    return f"{value:.2g}" if value >= _MIN_DECIMAL or value == 0 else f"{value:.0e}".replace("e-0", "e-")


def _format_error_and_resolution(row: Check | None) -> str:
    if row is None or np.isnan(row.get_worst(row.error)):
        return ""
    return f"{format_error(abs(row.get_worst(row.error)))}/{format_error(row.get_worst(row.resolution))}"


def _format_value(row: Check, values: Array) -> str:
    scale = 1.0 if row.scale is None else row.get_worst(row.scale)
    difference = _SHOWN_DIFFERENCE
    if row.verdict is Verdict.DISAGREE:
        difference = min(difference, _SHOWN_ERROR_FRACTION * abs(row.get_worst(row.error)))
    return format_number(row.get_worst(values), scale * difference)


def _format_title(row: Check) -> str:
    if row.labels:
        return f"{row.key}: {row.get_element_name(row.worst)}"
    return f"{row.get_element_name(row.worst)} {row.key.aspect or row.estimator.upper()}".strip()


def _explain(row: Check) -> str:
    """One paragraph on a row that is not a plain pass."""
    parts = [f"{_format_title(row)} ({row.method}): {row.cause or row.verdict}."]
    claimed, found = _format_value(row, row.claimed), _format_value(row, row.found)
    if row.verdict is Verdict.DISAGREE and claimed and found:
        unit = "nats" if row.key == LOG_EVIDENCE else "sd"
        parts.append(f"Claimed {claimed}, found {found}: an error of {row.get_worst(row.error):+.3g} {unit}.")
    if row.reason:
        parts.append(f"{row.reason[0].upper()}{row.reason[1:]}.")
    return " ".join([*parts, row.hint]).strip()


def _create_line(rows: Sequence[Check], show_computed_value: bool) -> list[str]:
    decisive = select_decisive_check(rows)
    sampled = next((row for row in (decisive, *rows) if row.is_sampled), None)
    computed = next((row for row in (decisive, *rows) if not row.is_sampled), None)
    shown = sampled if sampled and decisive.verdict and not sampled.labels else decisive

    def format_cell(values: Array | None) -> str:
        return (
            "" if values is None or values.size != shown.claimed.size or shown.labels else _format_value(shown, values)
        )

    return [
        str(shown.key) if shown.labels else _format_title(shown),
        format_cell(shown.claimed),
        format_cell(sampled.found if sampled else None),
        _format_error_and_resolution(sampled),
        format_cell(computed.found if computed and show_computed_value else None),
        _format_error_and_resolution(computed),
        str(decisive.verdict) if decisive.required or decisive.verdict is not Verdict.INCONCLUSIVE else "not needed",
        format_cell(sampled.diagnostics.get("marginal_mode") if sampled else None),
    ]


def create_table(checks: Sequence[Check]) -> Table:
    has_draws = any(row.is_sampled for row in checks)
    computed = ("", "computed") if has_draws else ("computed", "error/seen")
    columns = ("", "claimed", "sampled", "error/seen", *computed, "verdict", "az.mode")
    return Table(
        columns, [_create_line(rows, not has_draws) for rows in group_by_claim(checks)]
    ).without_empty_columns()


def _describe_bases(groups: Sequence[Sequence[Check]]) -> list[str]:
    """What each verdict rests on, with one note for all claims that share a basis."""
    claims_by_basis: dict[str, list[str]] = {}
    for row in map(select_decisive_check, groups):
        if row.verdict is not Verdict.INCONCLUSIVE:
            claims_by_basis.setdefault(str(row.basis), []).append(str(row.key))
    notes = []
    for basis, claims in claims_by_basis.items():
        listed = ", ".join(claims[:_MAX_LISTED_CLAIMS])
        if len(claims) > _MAX_LISTED_CLAIMS:
            listed += f" and {len(claims) - _MAX_LISTED_CLAIMS} more"
        notes.append(f"{basis[0].upper()}{basis[1:]} ({listed}).")
    return notes


def create_notes(checks: Sequence[Check]) -> list[str]:
    """What the verdicts rest on, then an explanation of each row that is not a plain pass."""
    groups, explanations = group_by_claim(checks), dict[str, str]()
    for rows in groups:
        decisive = select_decisive_check(rows)
        failed = [row for row in rows if row.is_sampled and row.verdict is Verdict.INCONCLUSIVE]
        for row in [decisive] if not decisive.verdict or decisive.reason else failed:
            if row.required or row.verdict is not Verdict.INCONCLUSIVE or decisive.verdict:
                # One failure of the sampler invalidates many rows, and is explained once.
                topic = _format_title(row) if row.verdict is Verdict.DISAGREE else row.reason
                explanations.setdefault(topic, _explain(row))
    return [*_describe_bases(groups), *explanations.values()]


def create_headline(resolution: float, seed: int, draws: Mapping[str, Array], sampler: str) -> str:
    facts = [f"resolution {format_error(resolution)} sd"] if resolution < np.inf else []
    facts.append(f"seed {seed}")
    if draws:
        chain_count, length = next(iter(draws.values())).shape[:2]
        facts.append(f"{chain_count} x {length:,} {sampler} draws")
    return ", ".join(facts)
