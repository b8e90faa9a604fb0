"""Studies on executors and local workers, and their interruption."""

import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pymc as pm
import pytest
from bayesverify.comparisons import InputError, calibrate, check_estimator
from bayesverify.comparisons.execution.scheduling import create_scheduler
from numpy.testing import assert_array_equal


def estimate_rate(counts):
    return {"rate": (2 + counts.sum()) / (1 + counts.size)}


def build_normal_model(y=(0.0, 0.0, 0.0)):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 1, 1), 1, observed=y)
    return model


def estimate_mu(y):
    return {"mu": (1 + y.sum()) / (1 + y.size)}


def test_interrupt_keeps_finished_results():
    calls = []

    def estimate_until_interrupted(y):
        calls.append(y)
        if len(calls) == 30:
            signal.raise_signal(signal.SIGINT)
        return estimate_mu(y)

    result = check_estimator(build_normal_model(), mmse=estimate_until_interrupted, jobs=1)
    assert (result.verdict, result.checked, result.stopped) == ("inconclusive", 28, "interrupted")


def test_interrupt_on_an_executor_keeps_finished_results(poisson_model):
    calls = []

    def sampler(counts, rng):
        calls.append(counts)
        if len(calls) == 200:
            os.kill(os.getpid(), signal.SIGINT)
        return {"rate": rng.gamma(2 + counts.sum(), 0.2, 100)}

    with ThreadPoolExecutor(1) as executor:
        result = calibrate(poisson_model, sampler=sampler, executor=executor)
    assert result.verdict == "inconclusive" and 0 < result.simulations < result.planned


@pytest.mark.parametrize(
    "pool",
    [ThreadPoolExecutor, lambda workers: ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"))],
    ids=["threads", "processes"],
)
def test_executor_gives_the_serial_result(poisson_model, pool):
    with pool(2) as executor:
        for study in (
            lambda **options: calibrate(poisson_model, simulations=40, **options),
            lambda **options: check_estimator(poisson_model, mmse=estimate_rate, simulations=40, **options),
        ):
            assert study(executor=executor).to_dataframe().equals(study(jobs=1).to_dataframe())


def test_local_workers_give_the_serial_result(poisson_model, tmp_path):
    def sample_slowly(counts, rng):
        (tmp_path / str(os.getpid())).touch()
        time.sleep(0.1 if len(list(tmp_path.iterdir())) < 2 else 0)
        return {"rate": rng.gamma(2 + counts.sum(), 0.2, 100)}

    parallel = calibrate(poisson_model, sampler=sample_slowly, simulations=400, jobs=2)
    assert len(list(tmp_path.iterdir())) == 2
    assert_array_equal(
        parallel.ranks["rate"], calibrate(poisson_model, sampler=sample_slowly, simulations=400, jobs=1).ranks["rate"]
    )


def test_dask_gives_the_serial_result_after_a_worker_is_killed(poisson_model):
    from distributed import Client, LocalCluster

    cluster = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0")
    with cluster, Client(cluster) as client:
        address, pid = next(iter(client.run(os.getpid).items()))
        killed = threading.Event()

        def kill_after_first_task():
            while not client.run(lambda dask_worker: dask_worker.state.executed_count, workers=[address])[address]:
                time.sleep(0.02)
            os.kill(pid, signal.SIGKILL)
            killed.set()

        threading.Thread(target=kill_after_first_task, daemon=True).start()
        parallel = calibrate(poisson_model, simulations=400, executor=client.get_executor())
        assert killed.is_set()
    assert_array_equal(parallel.ranks["rate"], calibrate(poisson_model, simulations=400, jobs=1).ranks["rate"])


def test_daemonic_process_computes_without_workers(monkeypatch):
    def get_process_id(index):
        time.sleep(0.02 if index < 5 else 0)  # the first items predict a run for which workers would start
        return os.getpid()

    monkeypatch.setattr(multiprocessing.current_process(), "daemon", True)
    run = create_scheduler(None, 2, False, []).map(get_process_id, int, 1000, "items")
    assert list(run.by_index.values()) == [os.getpid()] * 1000


def test_unpicklable_sampler_on_an_executor_is_rejected(poisson_model):
    lock = threading.Lock()
    with ThreadPoolExecutor(1) as executor, pytest.raises(InputError, match="executor"):
        calibrate(poisson_model, sampler=lambda counts: lock, executor=executor, simulations=2)
