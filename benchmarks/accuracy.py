"""Errors and coverage on filters whose windows are known from theory.

python benchmarks/accuracy.py
"""

import sys
import warnings
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from known import filter_table

warnings.simplefilter("ignore")
for stop, seeds in [({"segments": 2000}, 2), ({"segments": 100}, 8), ({"precision": 0.1}, 8)]:
    table = filter_table(range(seeds), **stop)
    means = table.pivot_table(["error", "covered"], "shape", "width", margins=True)
    print(stop, (100 * means).round(1).to_string(), sep="\n")
