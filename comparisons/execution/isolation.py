"""Workers that fail independently: an item that kills its worker process affects no other item."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from typing import Self

from . import workers


class IsolatedWorkers:
    """Up to `jobs` pools of one process each, since the death of one process fails all tasks of its pool."""

    def __init__(self, jobs: int) -> None:
        self._jobs = jobs
        self._pools: list[Executor] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for pool in self._pools:
            workers.stop_pool(pool)

    def start_workers(self, count: int) -> Sequence[Executor]:
        """Return all running workers, after raising their number to min(`count`, `jobs`)."""
        while len(self._pools) < min(count, self._jobs):
            self._pools.append(workers.start_pool(1))
        return self._pools

    def map_unordered[Item, Result](
        self, task: Callable[[Item], Result], items: Sequence[Item], get_group: Callable[[Item], Hashable]
    ) -> Iterator[tuple[Item, Result | None]]:
        """Yield each item with `task(item)`, or with None if its worker died, in the order of completion.

        A worker prefers items of its previous group, which share its caches, and then groups that no worker has.
        """
        self.start_workers(len(items))
        queue = list(items)
        running: dict[Future[Result], tuple[int, Item]] = {}

        def submit_next(worker_index: int, previous_group: Hashable) -> None:
            running_groups = {get_group(item) for _, item in running.values()}
            item = min(queue, key=lambda item: (get_group(item) != previous_group, get_group(item) in running_groups))
            queue.remove(item)
            running[self._pools[worker_index].submit(task, item)] = worker_index, item

        for worker_index in range(min(len(self._pools), len(queue))):
            submit_next(worker_index, None)
        while running:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                worker_index, item = running.pop(future)
                try:
                    result = future.result()
                except BrokenExecutor:
                    result = None
                    workers.stop_pool(self._pools[worker_index])
                    self._pools[worker_index] = workers.start_pool(1)
                if queue:
                    submit_next(worker_index, get_group(item))
                yield item, result
