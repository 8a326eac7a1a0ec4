"""Wang et al. (2021), from a corpus to its figures. Run it again to resume training.

python recipes/attention_trees.py --train TIMIT/TRAIN --test TIMIT/TEST --out paper/
"""

import argparse
from pathlib import Path

import earspan

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--train", nargs="+", required=True)
parser.add_argument("--test", nargs="+", required=True)
parser.add_argument("--out", type=Path, required=True)
parser.add_argument("--small", action="store_true", help="The small model, for a laptop.")
parser.add_argument("--epochs", type=int, help="By default the preset's.")
given = parser.parse_args()

preset = "encoder-decoder-small" if given.small else "encoder-decoder"
model = earspan.train(preset, given.train, given.out / "encoder-decoder", epochs=given.epochs)
# The paper kept 770 of the 1,680 utterances in TIMIT's test part.
best = max(round(len(earspan.load_corpus(given.test)) * 770 / 1680), 5)
literal = {"as_published": True} | ({"history": [1, 2, 4], "cells": 48_000} if given.small else {})
steps = {
    "error-rate": lambda: earspan.evaluate(model, given.test),
    "with-controls": lambda: earspan.explain_attention(model, given.test, best=best),
    "as-published": lambda: earspan.explain_attention(model, given.test, best=best, **literal),
}
for name, make in steps.items():
    print(result := make())
    result.save(given.out / name, overwrite=True)
    earspan.write_figures(result, given.out / name, overwrite=True)
    earspan.write_report(result, given.out / name / "report.html", overwrite=True)
