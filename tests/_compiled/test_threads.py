import threading

import pytest

from wilks._compiled.threads import Workers, check_interrupt


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_map_keeps_order(n_jobs):
    with Workers(n_jobs) as workers:
        assert workers.map(abs, range(0, -50, -1)) == list(range(50))


def test_leaving_the_block_stops_a_running_task():
    started = threading.Event()

    def endless():
        started.set()
        while True:
            check_interrupt()

    before = threading.active_count()
    with Workers(2) as workers:
        workers.submit(endless)
        started.wait()
    assert threading.active_count() == before


@pytest.mark.parametrize("n_jobs", [0, -2, 1.5, 10**6])
def test_bad_thread_counts(n_jobs):
    with pytest.raises(ValueError, match="n_jobs"):
        Workers(n_jobs)
