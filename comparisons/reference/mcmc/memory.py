"""Whether the draws of a run fit in memory."""

import sys
from contextlib import suppress
from pathlib import Path

import psutil

_COPY_COUNT = 7  # the measured peak of sampling and then summarising, in copies of the draws
_BYTES_PER_VALUE = 8
_STATISTICS_BYTES_PER_DRAW = 400  # nutpie's sampler statistics
_ALWAYS_AVAILABLE_BYTES = 5e7  # below this, asking the system costs more than it can save


def measure_available_memory() -> float:
    """The bytes that this process may still take: free memory, within any address-space or container limit."""
    limits = [psutil.virtual_memory().available]
    if sys.platform == "linux":
        process = psutil.Process()
        if (address_space := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            limits.append(address_space - process.memory_info().vms)
        with suppress(OSError, ValueError):
            limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()) - process.memory_info().rss)
    return float(min(limits))


def describe_memory_shortfall(draw_count: int, values_per_draw: int) -> str | None:
    """A message that gives the memory needed and available, or None if the draws fit."""
    needed = float(draw_count) * (_COPY_COUNT * _BYTES_PER_VALUE * values_per_draw + _STATISTICS_BYTES_PER_DRAW)
    if needed < _ALWAYS_AVAILABLE_BYTES or needed <= (available := measure_available_memory()):
        return None
    return (
        f"{draw_count:,} draws of {values_per_draw:,} values need {needed / 1e9:.2g} GB, "
        f"and {max(available, 0) / 1e9:.2g} GB is available"
    )
