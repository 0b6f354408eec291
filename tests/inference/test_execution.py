"""Executors, checkpoints and early stopping never change what a replicate is."""

import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import wilks
from tests.inference.pairs import FAMILIES, pair, simulated
from wilks import mixture
from wilks.inference._checkpoint import identify
from wilks.inference._replication import Execution, replicate

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


@pytest.mark.parametrize(
    "method", sorted({"spawn", "fork"} & set(multiprocessing.get_all_start_methods()))
)
def test_processes(method):
    expected = [simulated(family, n_jobs=1) for family in FAMILIES]
    with ProcessPoolExecutor(2, multiprocessing.get_context(method)) as pool:
        for family, values in zip(FAMILIES, expected, strict=True):
            np.testing.assert_array_equal(simulated(family, executor=pool), values)


@pytest.mark.filterwarnings("ignore")
def test_dask_even_when_a_worker_is_killed():
    from distributed import Client, LocalCluster

    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        for family in FAMILIES:
            np.testing.assert_array_equal(
                simulated(family, executor=client.get_executor()), simulated(family)
            )
        victim = next(iter(client.run(os.getpid).values()))
        killer = threading.Timer(0.4, os.kill, (victim, signal.SIGKILL))
        killer.start()
        found = simulated("mixture", executor=client, n_boot=60_000)
        killer.join()
    np.testing.assert_array_equal(found, simulated("mixture", n_boot=60_000))


def test_the_task_travels_once():
    class Counting(Executor):
        sizes = ()

        def submit(self, function, *arguments):
            self.sizes += (len(pickle.dumps(arguments)),)
            future = Future()
            future.set_result(function(*arguments))
            return future

    executor = Counting()
    simulated("mixture", executor=executor, n_boot=5_000, n_jobs=1)
    assert len(executor.sizes) > 5
    assert sum(size > 500 for size in executor.sizes) <= 2


def test_a_killed_run_resumes_and_a_finished_one_extends(tmp_path):
    path = tmp_path / "run"
    code = (
        "from tests.inference.pairs import simulated;"
        f"simulated('mixture', n_boot=10**7, checkpoint={str(path)!r})"
    )
    with subprocess.Popen([sys.executable, "-c", code], cwd=Path(__file__).parents[2]) as process:
        while process.poll() is None and not (path.exists() and path.stat().st_size > 10_000):
            time.sleep(0.05)
        process.kill()
    with np.load(path) as saved:
        n = len(saved["done"]) + 500
    expected = simulated("mixture", n_boot=n + 500)
    for count in n, 100, n + 500:
        np.testing.assert_array_equal(
            simulated("mixture", n_boot=count, rng=None, checkpoint=path), expected[:count]
        )


def test_an_interrupt_keeps_every_finished_chunk(tmp_path):
    calls = []

    def task(seed, start, stop):
        if len(calls) == 1:
            calls.append(range(0))
            raise KeyboardInterrupt
        calls.append(range(start, stop))
        return np.arange(start, stop, dtype=float)

    arguments = task, 50, 0, Execution(n_jobs=1, checkpoint=tmp_path / "run")
    with pytest.raises(KeyboardInterrupt):
        replicate(*arguments, identity=identify)
    assert (
        replicate(*arguments, identity=identify)[0].tolist()
        == [i for call in calls for i in call]
        == list(range(50))
    )


@pytest.mark.parametrize("family", FAMILIES)
def test_a_checkpoint_refuses_what_is_not_its_own(family, tmp_path):
    path = tmp_path / "run"
    first = simulated(family, checkpoint=path)
    np.testing.assert_array_equal(simulated(family, checkpoint=path), first)
    whole = path.read_bytes()
    with pytest.raises(ValueError, match="another seed"):
        simulated(family, checkpoint=path, rng=1)
    with pytest.raises(ValueError, match="other data, models or settings"):
        simulated("mixture", checkpoint=path, penalty=1)
    for damaged in whole[:-40], b"", b"notes":
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match="damaged"):
            simulated(family, checkpoint=path)
        assert path.read_bytes() == damaged


def test_stopping_early_is_the_same_on_any_number_of_workers():
    x = np.random.default_rng(0).normal(size=100)
    whole = mixture.lrt(x, 1, rng=0)
    length = 1 + np.flatnonzero(whole.null_distribution >= whole.statistic)[9]
    for n_jobs in 1, 4:
        test = mixture.lrt(x, 1, rng=0, stop_early=10, n_jobs=n_jobs)
        assert (test.n_boot, test.pvalue) == (length, 10 / length)
    assert (
        wilks.lrt(*pair("mixture"), rng=0, stop_early=True).pvalue
        == wilks.lrt(*pair("mixture"), rng=0).pvalue
    )
