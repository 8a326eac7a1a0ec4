"""False positives, power and coverage of default runs, on filters that nothing was set on.

python benchmarks/calibration.py [PAIRS [PRECISION]]
"""

import sys
import warnings
from multiprocessing import get_context
from pathlib import Path

import pandas as pd
import torch

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from calibration import SCENARIOS, reach_trial, trial

# The layers in a run, the seeds of a case, and the null pairs that a case then gives.
SIZES = dict.fromkeys(SCENARIOS, (2, 2, 2)) | {"huge frames": (3, 3, 9)}


def one_trial(scenario, case, precision):
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    power = scenario != "stretched" and precision == 0.1 and case // 6 % 2 == 0
    layers, seeds, _ = SIZES[scenario]
    return trial(scenario, case, layers=layers, seeds=seeds, power=power, precision=precision)


def figures(rows):
    found = {
        "null pairs": rows.p.count(),
        "p < 0.05 (%)": 100 * (rows.p.dropna() < 0.05).mean(),
        "10% found (%)": 100 * rows.found.mean(),
        "mean error (%)": 100 * rows.error.mean(),
        "unit intervals cover (%)": 100 * rows.units.mean(),
    }
    for name, columns in [("window", "^layer"), ("adaptation", "^adapt")]:
        excess = rows.filter(regex=columns).stack().dropna()
        found[f"layer's {name} covers (%)"] = 100 * (excess <= 1).mean()
        found[f"its {name} interval over the one needed"] = 1 / excess.quantile(0.95)
    return pd.Series(found)


if __name__ == "__main__":
    pairs = int(sys.argv[1]) if sys.argv[1:] else 210
    precision = float(sys.argv[2]) if sys.argv[2:] else 0.1
    first = 16_008  # cases below this were seen while the estimator was being built
    jobs = [(s, first + n, precision) for s in SCENARIOS for n in range(-(-pairs // SIZES[s][2]))]
    with get_context("spawn").Pool() as pool:
        table = pd.concat(pool.starmap(one_trial, jobs, chunksize=1))
        reach = pd.concat(pool.map(reach_trial, range(first + 1000, first + 1060)))
    for column in ("scenario", "orders", "family"):
        print(table.groupby(column, sort=False).apply(figures).T.round(2).to_string(), end="\n\n")
    reach["covers (%)"] = 100 * (reach.pop("excess") <= 1)
    print("Reach, with errors in ms:", reach.groupby("layer").mean().round(1), sep="\n")
