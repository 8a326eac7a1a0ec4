"""Peak memory and file size for as many units as whisper-large-v3 has, in its 30 s blocks.

python benchmarks/many_units.py

The model is 33 copies of 1,280 filters with a position code, so nearly all the cost is earspan's.
"""

import resource
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from known import boxcars, measure, white_noise
from torch import nn, randn

filters, code = boxcars(units=1280), randn(1500, 1280)


class Block(nn.Module):
    def forward(self, response):
        return response.roll(1, -1) + code[: response.shape[1]]


class Network(nn.Sequential):
    def forward(self, samples):
        return super().forward(filters(samples))


start = time.perf_counter()
with tempfile.TemporaryDirectory() as folder:
    result = measure(
        Network(*(Block() for _ in range(33))),
        white_noise(3600),
        wrap={"block": 30},
        layers="[0-9]*",
        durations=None,
        precision=0.1,
        checkpoint=Path(folder, "sums"),
    )
    result.save(folder)
    size = Path(folder, "result.nc").stat().st_size
units, peak = result.dataset.sizes["channel"], resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
print(f"{units:,} units at {result.dataset.sizes['duration']} durations")
print(
    f"{time.perf_counter() - start:.0f} s, {peak * 1024 / 1e9:.2f} GB, {size / units:.0f} B a unit"
)
