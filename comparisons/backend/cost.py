"""The cost of the steps of a program, in units of one elementwise operation: about a nanosecond."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

type Step = Callable[..., Any]

CALL_COST = 1_500  # one NumPy call on small arrays, with the interpreter's dispatch
LOOP_ITERATION_COST = 5_000  # slicing the inputs of one point, one `perform` and collecting its result
TYPICAL_BATCH_SIZE = 256  # the number of points that share the calls of a batched loop over time


@dataclass(frozen=True)
class LoopStep:
    """A step that loops in Python, so that the size of its result understates its cost.

    Attributes:
        evaluate: The step.
        estimate_cost: Maps the same inputs to the additional cost of `evaluate`.
    """

    evaluate: Step
    estimate_cost: Callable[..., int]

    def __call__(self, *values: Any) -> Any:
        return self.evaluate(*values)


def estimate_loop_cost(step: Step, *values: Any) -> int:
    """The cost of `step(*values)` beyond the size of its result."""
    return step.estimate_cost(*values) if isinstance(step, LoopStep) else 0
