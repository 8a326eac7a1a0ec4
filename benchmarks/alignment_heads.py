"""Word boundaries from heads that are chosen without labels, beside those of the shipped list.

    python benchmarks/alignment_heads.py MODEL LibriSpeech/test-clean ALIGNED_AUDIO ALIGNMENTS

The heads are chosen on the first audio, and scored on the second, which should have other speakers.
"""

import argparse
import time
from contextlib import closing

import earspan
from earspan.analyses.attention.alignment import scores_of
from earspan.analyses.attention.listening import Listener
from earspan.analyses.attention.maps import Head, Maps
from earspan.runtime.devices import choose_device

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
for name in ("model", "choosing", "scoring", "alignments"):
    parser.add_argument(name)
parser.add_argument("--utterances", type=int, default=60, help="to score on")
arguments = parser.parse_args()

model, began = earspan.load_model(arguments.model), time.perf_counter()
chosen = earspan.find_alignment_heads(model, arguments.choosing, language="en", progress=False)
print(f"{chosen.finding()} That took {time.perf_counter() - began:.0f} s.")

corpus = earspan.load_corpus(arguments.scoring, alignments=arguments.alignments)
listener = Listener(model, corpus, choose_device(model, None), None, "en", progress=False)
with closing(Maps([])) as maps:
    listener.fill(maps, best=None, decode=False, seed=1, most=arguments.utterances)
    lists = {"chosen": chosen.alignment_heads(), "shipped": model.recogniser.shipped_heads()}
    heads = {name: [Head(*each) for each in pairs] for name, pairs in lists.items()}
    print(scores_of(maps, heads, range(len(maps.names))).round(3).to_string(index=False))
