"""Timing, and running a peer in its own process."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).parent
ONE_THREAD = dict.fromkeys(
    [f"{library}_NUM_THREADS" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA", "RAYON")], "1"
)


def seconds(job, repeats=3):
    """The fastest of several runs, after one that compiles and warms the caches."""
    job()
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        job()
        times.append(time.perf_counter() - began)
    return min(times)


def run_peer(script, *arguments, variable=None, repeats=2):
    """The JSON line of the peer's fastest run, or None if it is not installed.

    `variable` names an environment variable that may hold another interpreter.
    """
    default = "Rscript" if script.endswith(".R") else sys.executable
    program = shutil.which(os.environ.get(variable or "", default))
    if program is None:
        return None
    pin = ["taskset", "-c", "0"] if shutil.which("taskset") else []
    command = [*pin, program, str(HERE / "scripts" / script), *map(str, arguments)]
    results = []
    for _ in range(repeats):
        done = subprocess.run(command, capture_output=True, text=True, env=os.environ | ONE_THREAD)
        if done.returncode:
            cause = " ".join(done.stderr.split())[-200:] or f"exit status {done.returncode}"
            print(f"(skipped {script}: {cause})", file=sys.stderr)
            return None
        results.append(json.loads(done.stdout.splitlines()[-1]))
    return min(results, key=lambda result: result["seconds"])


def run_on_table(script, table, *arguments, variable=None):
    """One `run_peer`, whose first argument is `table` as a CSV file."""
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(path := Path(folder, "data.csv"), index=False)
        return run_peer(script, path, *arguments, variable=variable, repeats=1)


def time_peer(*arguments, variable=None):
    """The seconds of `run_on_table`, or None."""
    result = run_on_table(*arguments, variable=variable)
    return result and result["seconds"]


def print_row(*cells):
    print("| " + " | ".join(f"{c:.3g}" if isinstance(c, float) else str(c) for c in cells) + " |")


def print_header(*cells):
    print()
    print_row(*cells)
    print("|---" * len(cells) + "|", flush=True)


def cold_and_warm(what, code):
    """Time a whole process with an empty kernel cache, and again."""
    print_header(f"Whole process, {what}", "Seconds")
    with tempfile.TemporaryDirectory() as cache:
        for name in "first time", "afterwards":
            began, env = time.perf_counter(), os.environ | {"NUMBA_CACHE_DIR": cache}
            subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, check=True)
            print_row(name, time.perf_counter() - began)
