"""One Whisper head at the paper's size: earspan's whole study, and scikit-learn on all cells.

python benchmarks/attention_forest.py LibriSpeech/test-clean

scikit-learn grows all 100 trees at p = 4. Its time at each other p is that of 2 trees, times 50.
"""

import sys
import time

import numpy as np
import torch
from sklearn.ensemble import RandomForestClassifier

import earspan
from earspan.attention.examples import held_out, neighbourhoods
from earspan.attention.levels import comparable, deciles, levels_of
from earspan.models.kernels import running

model, corpus = earspan.load_model("openai/whisper-tiny"), earspan.load_corpus(sys.argv[1:])
matrices = []
with running(model, torch.device("cpu")):
    for recording, text in zip(corpus.recordings, corpus.transcripts, strict=True):
        if recording.seconds < 30 and sum(each.size for each in matrices) < 3.5e6:
            layers = model.recogniser.attend(torch.from_numpy(recording.read()), text)
            matrices.append(layers[2].weights[2].numpy().copy())

began = time.perf_counter()
table = earspan.explain_attention(matrices, progress=False).to_dataframe()
accuracy = table.query("features == 'history' and history == 4").accuracy.item()
print(f"{sum(each.size for each in matrices):,} cells in {len(matrices)} utterances")
print(f"earspan: {time.perf_counter() - began:.1f} s, {accuracy:.2%} at p = 4", flush=True)

rng, numbers = np.random.default_rng(0), np.arange(len(matrices))
tested = np.isin(numbers, held_out(numbers, np.random.default_rng(0)))
scaled, _ = comparable(matrices, numbers[~tested].tolist())
edges = deciles([scaled[index] for index in numbers[~tested]], rng)
((train, test),) = neighbourhoods(
    [levels_of(each, edges) for each in scaled], tested, 8, 10**9, rng
)
seconds = 0
for steps in range(1, 9):
    trees, began = 100 if steps == 4 else 2, time.perf_counter()
    forest = RandomForestClassifier(trees, max_depth=64, min_samples_leaf=64, n_jobs=-1)
    forest.fit(train.history(steps), train.level > 5)
    seconds += (time.perf_counter() - began) * 100 / trees
    if steps == 4:
        accuracy = forest.score(test.history(steps), test.level > 5)
print(f"scikit-learn, training alone: {seconds:.0f} s, {accuracy:.2%} at p = 4")
