"""One Whisper head at the paper's size: earspan's whole study, and scikit-learn on all cells.

python benchmarks/attention_forest.py take head.npz LibriSpeech/test-clean
python benchmarks/attention_forest.py earspan head.npz
python benchmarks/attention_forest.py sklearn head.npz

scikit-learn is timed in processor seconds on one thread, for training alone. It grows all 100
trees at p = 4. Its time at each other p is that of one tree, times 100.
"""

import sys
import time

import numpy as np
import torch
from sklearn.ensemble import RandomForestClassifier

import earspan
from earspan.analyses.attention.examples import held_out, neighbourhoods
from earspan.analyses.attention.levels import deciles, length_evens_rows, levels_of, times_length
from earspan.runtime.kernels import running


def take(file, *audio):
    model, corpus = earspan.load_model("openai/whisper-tiny"), earspan.load_corpus(audio)
    matrices = []
    with running(model, torch.device("cpu")):
        for recording, text in zip(corpus.recordings, corpus.transcripts, strict=True):
            if 8 < recording.seconds < 30 and sum(each.size for each in matrices) < 3.5e6:
                layers = model.recogniser.attend(torch.from_numpy(recording.read()), text)
                matrices.append(layers[2].weights[2].numpy().copy())
    np.savez(file, *matrices)
    print(f"{sum(each.size for each in matrices):,} cells in {len(matrices)} utterances")


def ours(file):
    began = time.perf_counter()
    table = earspan.explain_attention(file, progress=False).to_dataframe()
    accuracy = table.query("features == 'history' and history == 4").accuracy.item()
    print(f"earspan: {time.perf_counter() - began:.1f} s, {accuracy:.2%} at p = 4")


def theirs(file):
    matrices = list(np.load(file).values())
    rng, numbers = np.random.default_rng(0), np.arange(len(matrices))
    tested = np.isin(numbers, held_out(numbers, np.random.default_rng(0)))  # as earspan splits
    scaled = matrices
    if length_evens_rows(matrices, numbers[~tested].tolist()):
        scaled = [times_length(each) for each in matrices]
    edges = deciles([scaled[index] for index in numbers[~tested]], rng)
    levels, seconds = [levels_of(each, edges) for each in scaled], 0
    ((train, test),) = neighbourhoods(levels, tested, 8, 10**9, rng)
    for steps in range(1, 9):
        trees, features = 100 if steps == 4 else 1, train.history(steps).astype(np.float32)
        forest = RandomForestClassifier(trees, max_depth=64, min_samples_leaf=64)
        began = time.process_time()
        forest.fit(features, train.level > 5)
        seconds += (time.process_time() - began) * 100 / trees
        print(f"up to p = {steps}: {seconds:.0f} s", flush=True)
        if steps == 4:
            print(f"{forest.score(test.history(steps), test.level > 5):.2%} at p = 4")


{"take": take, "earspan": ours, "sklearn": theirs}[sys.argv[1]](*sys.argv[2:])
