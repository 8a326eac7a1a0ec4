"""Time the paper's whole experiment: full-size DeepSpeech2, 6,184 segments, three speech rates.

python benchmarks/paper_experiment.py LibriSpeech/dev-clean LibriSpeech/test-clean
"""

import sys

from untrained import random_deepspeech2

import earspan

model = random_deepspeech2("deepspeech2")
run = earspan.measure_windows(model, sys.argv[1:], segments=6184, stretch=[0.8, 1.2]).dataset
print(f"{run.wall_seconds:.0f} s on {run.device} for {run.fed_seconds / 3600:.0f} h of audio")
