"""The lifetime of worker processes."""

import subprocess
import sys
import time

import psutil
import pytest

PARENT_SCRIPT = """
import os, time
from bayesverify.comparisons.execution.workers import start_pool

pool = start_pool(1)
worker_pid = pool.submit(os.getpid).result()
future = pool.submit(time.sleep, 60)
print(worker_pid, flush=True)
future.result()
"""


@pytest.mark.parametrize("stop", [subprocess.Popen.terminate, subprocess.Popen.kill])
def test_worker_ends_with_its_parent(stop):
    with subprocess.Popen(
        [sys.executable, "-c", PARENT_SCRIPT], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as parent:
        worker = psutil.Process(int(parent.stdout.readline()))
        stop(parent)
        start_time = time.monotonic()
        parent.stdout.read()  # returns once all processes that inherited the pipe have ended
    assert time.monotonic() - start_time < 30
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in psutil.wait_procs([worker], timeout=0.5)[1])
