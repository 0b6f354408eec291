"""Every comparison with the peers that are installed: python -m benchmarks.peers"""

import subprocess
import sys

for family in sys.argv[1:] or [
    "mixture",
    "untuned",
    "iterations",
    "many_components",
    "components",
    "membership",
    "three_step",
    "regression",
    "growth_mixtures",
    "covariance",
    "mixed",
    "counts",
    "cells",
    "pairs",
    "repeated_samples",
    "scaling",
    "growth",
    "targets",
]:
    print(f"\n## {family}", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.peers.{family}"], check=True)
