import sys
import threading
import time

import numpy as np

from tests.inference.pairs import pair
from wilks.mixture._simulation import build_simulator


def test_replicates_finish_while_another_thread_holds_the_gil():
    null, alternative = pair("mixture")
    task, out = null.replicator(alternative), np.empty(2)
    comparison = task.comparison()[0]
    arguments = build_simulator(task.sample, task.settings, task.null.parameters), 0, 0, 0, out
    comparison.replicate(*arguments)  # The first run allocates, which needs the GIL.
    expected, out[-1] = out[-1], -1
    worker = threading.Thread(target=comparison.replicate, args=arguments)
    interval, give_up = sys.getswitchinterval(), time.monotonic() + 20
    sys.setswitchinterval(100)
    try:
        worker.start()
        while out[-1] < 0 and time.monotonic() < give_up:
            pass
        found = out[-1]
    finally:
        sys.setswitchinterval(interval)
        worker.join()
    assert found == expected
