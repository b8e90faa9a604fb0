"""How often `compare`, at its default settings, gives a wrong verdict on models written as users write them.

    uv run python benchmarks/user_reliability.py [--seed 0] [--claims 2000] [--invariance 100] [--jobs 2]

Each problem of `user_families` gets one call with about three right claims, and one with as many wrong claims: the
truth moved by 3 to 30 times the stated resolution, or a typical mistake. The exit status is 1 if anything unexpected
was printed.
"""

import argparse
import json
import math
import sys
import traceback
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import as_completed
from dataclasses import asdict
from pathlib import Path

import loky
from user_families import FAMILIES
from user_families.evaluation import CallRecord, ClaimRecord, evaluate_problem

VERDICTS = ("agree", "disagree", "inconclusive")
WRONG_VERDICT = {"right": "disagree", "wrong": "agree"}
MAX_CALL_SECONDS = 30
MAX_PROBLEMS_PER_CLAIM = 2  # ends a family whose problems raise, or whose wrong claims are not counted


def find_surprises(call: CallRecord) -> Iterator[str]:
    if call.exception is not None:
        yield f"exception\n{call.exception}"
    if call.seconds > MAX_CALL_SECONDS:
        yield f"the call took {call.seconds:.0f} s"
    if call.verdict == WRONG_VERDICT[call.kind] and any(claim.is_counted for claim in call.claims):
        yield f"the call's verdict is {call.verdict}"
    for claim in call.claims:
        label = f"{claim.estimator} of {claim.variable or 'all variables'}"
        rows = "".join(f"\n    {row}" for row in claim.rows)
        if claim.is_counted and claim.verdict == WRONG_VERDICT[call.kind]:
            yield f"{label}: {claim.verdict}, with error={claim.error:.3g} and resolution={claim.resolution}{rows}"
        for bound, ratios in (("resolution", claim.resolution_coverage), ("uncertainty", claim.uncertainty_coverage)):
            if not all(ratio <= 1 for ratio in ratios):
                yield f"{label}: |found - truth| is {max(ratios):.3g} times the stated {bound}{rows}"


def format_command(options: argparse.Namespace, family: str, index: int, with_variants: bool) -> str:
    flags = (" --no-sampling" if options.no_sampling else "") + (" --invariance 1" if with_variants else "")
    return f"python benchmarks/user_reliability.py --seed {options.seed} --families {family} --index {index}{flags}"


def select_claims(calls: Iterable[CallRecord], kind: str) -> list[ClaimRecord]:
    """Return the counted claims of one `kind` on plain problems."""
    plain = [call for call in calls if call.variant == "plain" and call.kind == kind]
    return [claim for call in plain for claim in call.claims if claim.is_counted]


def run_family(family: str, claim_count: int, invariance_count: int, options: argparse.Namespace) -> tuple[list, int]:
    """Run problems until `claim_count` claims of each kind are counted. Return the calls and the surprise count."""
    calls: list[CallRecord] = []
    surprises = []

    def report_surprise(text: str, index: int, with_variants: bool) -> None:
        surprises.append(text)
        print(f"{family}[{index}] {text}\n    {format_command(options, family, index, with_variants)}", flush=True)

    indices = range(max(MAX_PROBLEMS_PER_CLAIM * claim_count, invariance_count))
    for position, index in enumerate(indices if options.index is None else [options.index]):
        with_variants = position < invariance_count
        if not with_variants and all(len(select_claims(calls, kind)) >= claim_count for kind in WRONG_VERDICT):
            break
        try:
            for call in evaluate_problem(family, options.seed, index, not options.no_sampling, with_variants):
                calls.append(call)
                for text in find_surprises(call):
                    report_surprise(f"{call.kind} claims, {call.variant}: {text}", index, call.variant != "plain")
        except Exception:
            report_surprise(f"exception outside compare\n{traceback.format_exc()}", index, with_variants)
    return calls, len(surprises)


def count_changes(calls: list[CallRecord]) -> dict[str, Counter]:
    """Count, for each variant, how the verdicts of claims differ from those on the plain problem."""
    plain = {(call.family, call.index, call.kind): call for call in calls if call.variant == "plain"}
    changes: dict[str, Counter] = defaultdict(Counter)
    for call in calls:
        if call.variant == "plain":
            continue
        for before, after in zip(plain[call.family, call.index, call.kind].claims, call.claims, strict=True):
            if before.verdict == after.verdict:
                change = "unchanged"
            elif "inconclusive" in (before.verdict, after.verdict):
                change = "inconclusive"
            else:
                change = "flipped" if before.is_counted and after.is_counted else "unresolved"
            changes[call.variant][change] += 1
    return changes


def print_table(header: list[str], rows: Iterable[list]) -> None:
    print()
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(map(str, row)) + " |")


def count_verdicts(records: list, verdicts: tuple[str, ...] = VERDICTS) -> list[int]:
    return [sum(record.verdict == verdict for record in records) for verdict in verdicts]


def print_totals(calls: list[CallRecord]) -> None:
    plain = {kind: [call for call in calls if call.variant == "plain" and call.kind == kind] for kind in WRONG_VERDICT}
    groups = {
        "Right claims": select_claims(calls, "right"),
        "Wrong claims": select_claims(calls, "wrong"),
        "Of those, typical mistakes": [claim for claim in select_claims(calls, "wrong") if claim.is_slip],
        "Wrong by under 3 times the resolution (not counted)": [
            claim for call in plain["wrong"] for claim in call.claims if not claim.is_counted
        ],
        "Calls with right claims": plain["right"],
        "Calls with wrong claims": plain["wrong"],
    }
    columns = (*VERDICTS, "exception")
    print_table(
        ["", "Total", *columns], ([name, len(group), *count_verdicts(group, columns)] for name, group in groups.items())
    )


def print_coverage(calls: list[CallRecord]) -> None:
    claims = [claim for call in calls for claim in call.claims]
    bounds = {
        "resolution": [ratio for claim in claims for ratio in claim.resolution_coverage],
        "uncertainty": [ratio for claim in claims for ratio in claim.uncertainty_coverage],
    }
    print_table(
        ["Stated bound", "Agreeing rows, not sampled", "True error within it", "Largest error / bound"],
        (
            [name, len(r), sum(ratio <= 1 for ratio in r), f"{max(r, default=math.nan):.2g}"]
            for name, r in bounds.items()
        ),
    )


def print_invariance(calls: list[CallRecord]) -> None:
    if changes := count_changes(calls):
        print_table(
            ["Variant", "Claims", "Unchanged", "To or from inconclusive", "Under 3 times the resolution", "Flipped"],
            (
                [
                    variant,
                    counts.total(),
                    *(counts[key] for key in ("unchanged", "inconclusive", "unresolved", "flipped")),
                ]
                for variant, counts in changes.items()
            ),
        )


def print_families(calls: list[CallRecord]) -> None:
    rows = []
    for family in FAMILIES:
        if family_calls := [call for call in calls if call.family == family]:
            sizes = ", ".join(map(str, sorted({call.unknown_count for call in family_calls})))
            verdicts = (
                " / ".join(map(str, count_verdicts(select_claims(family_calls, kind)))) for kind in WRONG_VERDICT
            )
            rows.append([family, sizes, *verdicts, f"{max(call.seconds for call in family_calls):.1f}"])
    legend = " / ".join(VERDICTS)
    print_table(["Family", "Unknowns", f"Right: {legend}", f"Wrong: {legend}", "Slowest call (s)"], rows)


def append_log(path: Path, calls: list[CallRecord]) -> None:
    with path.open("a") as log:
        for call in map(asdict, calls):
            claims, call["call_verdict"] = call.pop("claims"), call.pop("verdict")
            log.writelines(json.dumps(call | claim) + "\n" for claim in claims)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--claims", type=int, default=2000, help="the least number of right claims, and of wrong ones")
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=list(FAMILIES), metavar="NAME")
    parser.add_argument("--index", type=int, help="run only this problem of each family, and print its rows")
    parser.add_argument("--jobs", type=int, default=1, help="worker processes; each takes whole families")
    parser.add_argument("--no-sampling", action="store_true", help="call compare with sample=False")
    parser.add_argument("--invariance", type=int, default=0, metavar="N", help="rerun N problems under each variant")
    parser.add_argument("--log", type=Path, metavar="PATH", help="write one JSON line for each claim")
    options = parser.parse_args()
    if options.claims < 1 or options.jobs < 1:
        parser.error(f"--claims and --jobs must be positive, got {options.claims} and {options.jobs}")
    return options


def main() -> int:
    options = parse_options()
    family_count = len(options.families)
    claim_count = math.ceil(options.claims / family_count)
    calls, surprise_count = [], 0
    if options.log:
        options.log.write_text("")
    # loky replaces a worker whose memory has grown, which bounds what the compiled models occupy.
    with loky.ProcessPoolExecutor(options.jobs, env={"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}) as pool:
        futures = {
            pool.submit(
                run_family, family, claim_count, len(range(i, options.invariance, family_count)), options
            ): family
            for i, family in enumerate(options.families)
        }
        for finished_count, future in enumerate(as_completed(futures), 1):
            family_calls, family_surprise_count = future.result()
            calls += family_calls
            surprise_count += family_surprise_count
            print(f"{finished_count}/{family_count} families: {futures[future]}", file=sys.stderr, flush=True)
            if options.log:
                append_log(options.log, family_calls)
    if options.index is not None:
        for call in calls:
            for claim in call.claims:
                print(f"{call.family}, {call.variant}, {call.kind} {claim.estimator}:", *claim.rows, sep="\n    ")
    for print_section in (print_totals, print_coverage, print_invariance, print_families):
        print_section(calls)
    return 1 if surprise_count else 0


if __name__ == "__main__":
    sys.exit(main())
