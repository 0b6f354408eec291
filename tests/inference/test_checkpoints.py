"""A checkpoint serves its own run, anywhere, and no other."""

import contextlib
import functools
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import wilks
from tests.inference.pairs import FAMILIES, pair, simulated
from wilks import mixture
from wilks._compiled.streams import generator
from wilks.inference.running import anatomy as _anatomy
from wilks.inference.running import replication as _replication
from wilks.inference.running.checkpoint import identify, open_checkpoint
from wilks.inference.running.replication import Execution, replicate

ROOT = Path(__file__).parents[2]
REFUSED = "other data, models or settings"


def uniforms(seed, start, stop):
    return np.array([generator(seed, index).random() for index in range(start, stop)])


def run(task, path, count=300, **options):
    execution = Execution(**{"n_jobs": 1, "checkpoint": path} | options)
    return replicate(task, count, 0, execution, identity=identify)[0]


def rewrite(path, **changes):
    with np.load(path) as archive:
        arrays = dict(archive)
    with path.open("wb") as file:
        np.savez(file, **arrays | {name: change(arrays[name]) for name, change in changes.items()})


@pytest.fixture
def computed(monkeypatch):
    """The numbers of the replicates that are computed."""
    numbers, timed = [], _replication.timed

    def counting(task, seed, start, stop):
        numbers.extend(range(start, stop))
        return timed(task, seed, start, stop)

    monkeypatch.setattr(_replication, "timed", counting)
    return numbers


def altered_at(index, seed, start, stop):
    """One unremarkable replicate differs."""
    return np.where(np.arange(start, stop) == index, 0.5, uniforms(seed, start, stop))


@dataclass
class Altered:
    settings: dict

    def __call__(self, *span):
        return altered_at(self.settings["index"].iloc[0], *span)


def through_a_global(index):
    scope = {"altered_at": altered_at, "INDEX": index, "__name__": "__main__"}
    return eval("lambda *span: (lambda: altered_at(INDEX, *span))()", scope)


HIDING_PLACES = {
    "closure": lambda index: lambda *span: altered_at(index, *span),
    "default": lambda index: lambda *span, index=float(index): altered_at(index, *span),
    "constant": lambda index: eval(f"lambda *span: altered_at({index}, *span)"),
    "partial": lambda index: functools.partial(altered_at, index),
    "attribute": lambda index: Altered({"index": pd.Series([index], dtype=float)}),
    "global": through_a_global,
}


@pytest.mark.parametrize("make", HIDING_PLACES.values(), ids=HIDING_PLACES)
def test_a_change_to_one_replicate_is_found_wherever_it_hides(make, tmp_path, computed):
    first = run(make(101), tmp_path / "run")
    computed.clear()
    np.testing.assert_array_equal(run(make(101), tmp_path / "run"), first)
    assert 0 < len(computed) <= 10
    whole = (tmp_path / "run").read_bytes()
    with pytest.raises(ValueError, match=REFUSED):
        run(make(102), tmp_path / "run")
    assert (tmp_path / "run").read_bytes() == whole


def test_a_rewritten_task_with_the_same_replicates_resumes(tmp_path):
    run(uniforms, tmp_path / "run")
    found = run(lambda *span: uniforms(*span) + 1e-9, tmp_path / "run", 400)
    np.testing.assert_array_equal(found, uniforms(0, 0, 400) + 1e-9)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("usual", [0.0, np.nan])
def test_a_version_that_computes_otherwise_is_refused(usual, version, tmp_path):
    def task(*span):
        return np.where(uniforms(*span) < 0.99, usual, 1.0)

    run(task, tmp_path / "run")
    rewrite(tmp_path / "run", values=lambda values: 2 * values, format=lambda _: version)
    with pytest.raises(ValueError, match="computes them differently"):
        run(task, tmp_path / "run")


@pytest.mark.parametrize("change", [{"format": lambda _: 1}, {"source": lambda _: "older"}])
def test_more_is_checked_where_the_task_cannot_be_compared(change, tmp_path):
    run(uniforms, tmp_path / "run")
    rewrite(tmp_path / "run", values=lambda _: altered_at(7, 0, 0, 300), **change)
    with pytest.raises(ValueError, match=REFUSED):
        run(uniforms, tmp_path / "run")


@pytest.mark.parametrize(
    ("last_bits", "by", "n_drifted", "opens"),
    [
        (1e-12, 0.01, 25, True),
        (1e-12, 0.001, 150, True),
        (0, 0.001, 1, False),
        (1e-12, 0.01, 150, False),
        (1e-12, 0.001, 300, False),
    ],
)
def test_only_another_cpu_excuses_a_little_drift(last_bits, by, n_drifted, opens, tmp_path):
    run(uniforms, tmp_path / "run")
    rewrite(tmp_path / "run", values=lambda x: x + last_bits + by * (np.arange(300) < n_drifted))
    with contextlib.nullcontext() if opens else pytest.raises(ValueError, match=REFUSED):
        run(uniforms, tmp_path / "run")


@pytest.mark.parametrize(("by", "opens"), [(0.1, True), (5.0, False)])
def test_an_alternative_on_a_flat_likelihood_may_end_a_little_elsewhere(by, opens, tmp_path):
    x = np.random.default_rng(0).normal(size=5000)
    test = functools.partial(mixture.lrt, x, 1, n_boot=19, checkpoint=tmp_path / "run")
    first = test()
    rewrite(tmp_path / "run", numbers=lambda numbers: numbers + by * (np.arange(6) == 3))
    with contextlib.nullcontext() if opens else pytest.raises(ValueError, match=REFUSED):
        np.testing.assert_array_equal(test().null_distribution, first.null_distribution)


@pytest.mark.parametrize(("n_far", "opens"), [(3, True), (40, False)])
def test_a_few_other_maxima_on_another_cpu_are_replaced(n_far, opens, tmp_path):
    run(uniforms, tmp_path / "run")
    rewrite(tmp_path / "run", values=lambda x: x + 1e-12 + 0.3 * (np.arange(300) < n_far))
    with contextlib.nullcontext() if opens else pytest.raises(ValueError, match=REFUSED):
        np.testing.assert_array_equal(run(uniforms, tmp_path / "run", 400), uniforms(0, 0, 400))


def test_a_setting_of_our_own_that_rarely_matters_is_found(tmp_path):
    @dataclass
    class Task:
        __module__ = "wilks.later"
        n_jobs: int
        new_setting: int

        def __call__(self, *span):
            return altered_at(self.new_setting, *span)

    run(Task(1, 101), tmp_path / "run")
    assert _anatomy.dissect(Task(1, 101)).own.matches(_anatomy.dissect(Task(2, 101)).own)
    with pytest.raises(ValueError, match=REFUSED):
        run(Task(1, 102), tmp_path / "run")


def test_rows_of_another_width_are_refused(tmp_path):
    run(uniforms, tmp_path / "run")
    with pytest.raises(ValueError, match=REFUSED):
        run(lambda *span: np.tile(uniforms(*span)[:, None], 2), tmp_path / "run")


def test_last_bits_and_workers_do_not_matter(tmp_path, computed):
    path = tmp_path / "run"
    first = simulated("mixture", checkpoint=path, n_jobs=1)
    nudged = dict.fromkeys(["values", "numbers", "own_numbers"], lambda x: x * (1 + 1e-10))
    rewrite(path, **nudged)
    computed.clear()
    found = simulated("mixture", checkpoint=path, n_boot=320, n_jobs=2)
    np.testing.assert_array_equal(found[:300], first * (1 + 1e-10))
    assert len(computed) <= 30
    with ThreadPoolExecutor(2) as pool:
        again = simulated("mixture", checkpoint=path, n_boot=320, executor=pool)
    np.testing.assert_array_equal(again, found)


def test_settings_outside_the_identity_are_told_apart(tmp_path):
    x = np.round(np.random.default_rng(0).normal(0, 20, 100))
    options = {"n_boot": 20, "rng": 0, "checkpoint": tmp_path / "test"}
    mixture.lrt(x, 1, resolution=None, **options)
    with pytest.raises(ValueError, match=REFUSED):
        mixture.lrt(x, 1, resolution=1, **options)
    fit, options = pair("mixture")[1], options | {"checkpoint": tmp_path / "errors"}
    wilks.bootstrap(fit, statistic=lambda f: f.weights, **options)
    with pytest.raises(ValueError, match=REFUSED):
        wilks.bootstrap(fit, statistic=lambda f: f.weights[::-1], **options)


def anatomies():
    found = [_anatomy.dissect([pair(name), HIDING_PLACES]) for name in FAMILIES]
    return [(each.callers.digest, each.own.digest, each.own.numbers.tolist()) for each in found]


def test_an_anatomy_is_the_same_in_a_fresh_process_and_after_use():
    for family in FAMILIES:
        repr(wilks.bootstrap(pair(family)[1], n_boot=2, rng=0)), repr(pair(family))
    code = "from tests.inference.test_checkpoints import anatomies; print(anatomies())"
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True)
    assert printed.strip() == str(anatomies())


def test_anything_can_be_dissected():
    circular = [threading.Lock(), sys.stdout, np, {3, "a"}, (i for i in ()), np.array([None, 1.0])]
    circular.append(circular)
    assert _anatomy.dissect(circular).own.matches(_anatomy.dissect(circular).own)


def test_a_second_run_is_refused_until_the_first_ends(tmp_path):
    with open_checkpoint(tmp_path / "run", identify(), uniforms):
        with pytest.raises(ValueError, match="in use by another run"):
            run(uniforms, tmp_path / "folder" / ".." / "run")
        assert not (tmp_path / "run").exists()
    assert len(run(uniforms, tmp_path / "run")) == 300


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_killed_run_leaves_no_lock_though_its_forked_worker_lives(tmp_path):
    code = (
        "import os, sys, time\n"
        "from wilks.inference.running.checkpoint import identify, open_checkpoint\n"
        "with open_checkpoint(sys.argv[1], identify(), None):\n"
        "    os.fork() or print(os.getpid(), flush=True)\n"
        "    time.sleep(60)"
    )
    command = [sys.executable, "-c", code, tmp_path / "run"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        worker = int(process.stdout.readline())
        try:
            with pytest.raises(ValueError, match="in use by another run"):
                run(uniforms, tmp_path / "run")
            process.kill()
            process.wait()
            assert len(run(uniforms, tmp_path / "run")) == 300
        finally:
            process.kill()
            with contextlib.suppress(ProcessLookupError):
                os.kill(worker, signal.SIGKILL)


def test_a_folder_of_many_tests_serves_one_run_at_a_time(tmp_path):
    columns = np.random.default_rng(0).normal(size=(30, 3))
    options = {"n_boot": 50, "rng": 0, "checkpoint": tmp_path}
    first = mixture.lrt_many(columns, 1, **options).pvalue
    (path,) = tmp_path.glob("*.npz")
    np.testing.assert_array_equal(mixture.lrt_many(columns, 1, **options).pvalue, first)
    path.unlink()
    with open_checkpoint(path, identify(), None), pytest.raises(ValueError, match="in use"):
        mixture.lrt_many(columns, 1, **options)


def test_a_newer_format_is_refused(tmp_path):
    run(uniforms, tmp_path / "run")
    rewrite(tmp_path / "run", format=lambda version: version + 1)
    with pytest.raises(ValueError, match="needs a newer wilks"):
        run(uniforms, tmp_path / "run")
