"""Apply one function to many items, in this process, on local workers or on a user's executor.

Each item carries its own seed, so the results do not depend on where they are computed.
"""

import math
import pickle
import statistics
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future, as_completed
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

from ...closed_form import validation as valid
from ...closed_form.validation import InputError
from ..numerics.threads import limit_blas_threads
from . import workers
from .progress import show_progress
from .serialization import serialize_task

# A local worker needs seconds for its imports, so it is started only if more work than this remains.
_WORKER_STARTUP_SECONDS = 4.0
# A batch of this duration amortises the transfer, and is cheap to repeat at the end of a run.
_LOCAL_BATCH_SECONDS = 0.25
# One batch runs while the next is in transfer.
_BATCHES_PER_WORKER = 2
# The duration of an item is the median of the latest few, since the first includes compilation.
_MIN_TIMED_ITEMS, _MAX_TIMED_ITEMS = 3, 9
# The size of a user's executor is unknown. This many batches occupy a large machine; small ones update the progress.
_EXECUTOR_BATCH_COUNT, _MAX_EXECUTOR_BATCH_SIZE = 64, 25
# Raised for a function that holds a lock or a connection.
_SERIALIZATION_ERRORS = (pickle.PicklingError, TypeError)


@dataclass(frozen=True)
class PartialResults[Result]:
    """The finished results in the order of their indices, and `stop_reason` if some are missing."""

    by_index: dict[int, Result]
    stop_reason: str


@dataclass(frozen=True)
class Scheduler:
    """Where items run.

    Attributes:
        executor: A user's executor, or None for this process and up to `jobs` - 1 local workers.
        user_functions: Those to which a task refers; see `serialize_task`.
    """

    executor: Executor | None
    jobs: int
    progress: bool
    user_functions: Sequence[Any]

    def map[Item, Result](
        self, task: Callable[[Item], Result], get_item: Callable[[int], Item], count: int, description: str
    ) -> PartialResults[Result]:
        """Compute `task(get_item(index))` for each index below `count`, until done or interrupted.

        `get_item` runs in this process, once for each index.
        """
        stop_reason = ""
        with show_progress(description, count, enabled=self.progress) as advance, limit_blas_threads():
            run = _Run(task, cache(get_item), count, self.user_functions, advance)
            try:
                if self.executor is None:
                    run.compute_locally(self.jobs)
                else:
                    run.compute_on_executor(self.executor)
            except KeyboardInterrupt:
                stop_reason = "interrupted"
            except BrokenExecutor as error:
                stop_reason = f"the executor failed with {type(error).__name__}"
            finally:
                run.cancel_pending()
        return PartialResults(dict(sorted(run.results.items())), stop_reason)


def create_scheduler(executor: Any, jobs: int | None, progress: bool, user_functions: Sequence[Any]) -> Scheduler:
    """Validate the arguments that all studies share. `executor` may be a Dask client."""
    jobs = workers.count_cores() if jobs is None else valid.integer("jobs", jobs, 1)
    executor = executor.get_executor() if hasattr(executor, "get_executor") else executor
    if executor is not None and not hasattr(executor, "submit"):
        raise InputError(f"executor must be a concurrent.futures.Executor, not {type(executor).__name__}")
    return Scheduler(executor, jobs if workers.can_start_workers() else 1, progress, user_functions)


@lru_cache(maxsize=2)
def _load_task(payload: bytes) -> Callable[[Any], Any]:
    """Cached, so that a worker compiles the task's model once."""
    return pickle.loads(payload)


def _run_batch(payload: bytes, items: list[Any]) -> list[Any]:
    task = _load_task(payload)
    with limit_blas_threads():
        return [task(item) for item in items]


class _Run:
    """The state of one call of `Scheduler.map`."""

    def __init__(
        self,
        task: Callable[[Any], Any],
        get_item: Callable[[int], Any],
        count: int,
        user_functions: Sequence[Any],
        advance: Callable[[int], None],
    ) -> None:
        self._task, self._get_item, self._user_functions, self._advance = task, get_item, user_functions, advance
        self._queue = deque(range(count))
        self._pending: dict[Future[list[Any]], list[int]] = {}
        self._payload = b""
        self.results: dict[int, Any] = {}

    def _store(self, indices: Sequence[int], results: Sequence[Any]) -> None:
        self._advance(len(set(indices) - self.results.keys()))
        self.results.update(zip(indices, results, strict=True))

    def _submit_batch(self, executor: Executor, size: int) -> None:
        indices = [self._queue.popleft() for _ in range(min(size, len(self._queue)))]
        items = [self._get_item(index) for index in indices]
        self._pending[executor.submit(_run_batch, self._payload, items)] = indices

    def cancel_pending(self) -> None:
        """Keep the results of the batches that have finished."""
        for future, indices in self._pending.items():
            if not future.cancel() and future.done() and not future.exception():
                self._store(indices, future.result())

    def compute_on_executor(self, executor: Executor) -> None:
        try:
            self._payload = serialize_task(self._task, self._user_functions)
        except _SERIALIZATION_ERRORS as error:
            raise InputError(f"executor needs a model and functions that can be pickled: {error}") from error
        size = min(math.ceil(len(self._queue) / _EXECUTOR_BATCH_COUNT), _MAX_EXECUTOR_BATCH_SIZE)
        while self._queue:
            self._submit_batch(executor, size)
        for future in as_completed(self._pending):
            self._store(self._pending[future], future.result())

    def compute_locally(self, jobs: int) -> None:
        """Compute in this process from the start, and give batches to workers if enough work remains.

        This process never waits: it repeats the items of a worker that is still starting, or has failed.
        """
        durations = deque[float](maxlen=_MAX_TIMED_ITEMS)
        pool, worker_count = None, jobs - 1
        with ExitStack() as stack:
            while (index := self._take_next_index()) is not None:
                start_time = time.perf_counter()
                self._store([index], [self._task(self._get_item(index))])
                durations.append(time.perf_counter() - start_time)
                if not self._collect_finished():
                    worker_count = 0
                if not worker_count or len(durations) < _MIN_TIMED_ITEMS:
                    continue
                item_seconds = statistics.median(durations)
                if pool is None and item_seconds * len(self._queue) > _WORKER_STARTUP_SECONDS:
                    try:
                        self._payload = serialize_task(self._task, self._user_functions)
                    except _SERIALIZATION_ERRORS:
                        worker_count = 0
                        continue
                    pool = workers.start_pool(worker_count)
                    stack.callback(workers.stop_pool, pool)
                while pool and self._queue and len(self._pending) < _BATCHES_PER_WORKER * worker_count:
                    self._submit_batch(pool, math.ceil(_LOCAL_BATCH_SECONDS / item_seconds))

    def _take_next_index(self) -> int | None:
        """A queued index, or else an unfinished one of the batch that was submitted last."""
        if self._queue:
            return self._queue.popleft()
        submitted = (index for indices in reversed(self._pending.values()) for index in indices)
        return next((index for index in submitted if index not in self.results), None)

    def _collect_finished(self) -> bool:
        """Return whether all finished batches succeeded. A failed one is queued again, to raise in this process."""
        succeeded = True
        for future in [future for future in self._pending if future.done()]:
            indices = self._pending.pop(future)
            if future.exception():
                self._queue.extend(indices)
                succeeded = False
            else:
                self._store(indices, future.result())
        return succeeded
