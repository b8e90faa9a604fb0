"""The state that a test runner sets for all checks of a process. Imports only the standard library."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

DEFAULT_SEED = 1763


@dataclass
class Runner:
    """The default seed, and the hooks of a test runner.

    Attributes:
        get_command: Returns the shell command that repeats the current test, or "".
        record: Receives each result.
    """

    seed: int = DEFAULT_SEED
    get_command: Callable[[], str] = lambda: ""
    record: Callable[[Any], None] = lambda result: None


runner = Runner()


def format_reproduction() -> str:
    command = runner.get_command()
    return f"\nTo reproduce: {command}" if command else ""
