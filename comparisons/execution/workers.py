"""Local worker processes. They ignore Ctrl-C, which their parent handles, and they end when it ends."""

import multiprocessing
import os
import signal
import threading
import time
from contextlib import suppress

import loky
import psutil

_PARENT_POLL_SECONDS = 0.2
_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    # Otherwise loky reports compiled models as a memory leak, and restarts the worker that holds them.
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e18",
}


def count_cores() -> int:
    """The cores that this process may use, within its CPU affinity and container quota."""
    return int(loky.cpu_count())


def can_start_workers() -> bool:
    """False in a daemonic process, such as a worker of `multiprocessing.Pool`, which may have no children."""
    return not multiprocessing.current_process().daemon


def _exit_with_parent(parent_pid: int) -> None:
    """Polling also detects SIGKILL, for which the parent can run no handler."""
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(parent_pid)
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(_PARENT_POLL_SECONDS)
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            child.kill()
    os._exit(1)


def _initialize_worker(parent_pid: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, args=(parent_pid,), daemon=True).start()


def start_pool(worker_count: int) -> loky.ProcessPoolExecutor:
    return loky.ProcessPoolExecutor(
        worker_count, initializer=_initialize_worker, initargs=(os.getpid(),), env=_ENVIRONMENT
    )


def stop_pool(pool: loky.ProcessPoolExecutor) -> None:
    """Kill the workers without waiting for their tasks."""
    pool.shutdown(kill_workers=True)
