"""Linear probes for loudness, phones and words, and their windows and adaptation by layer.

python recipes/probes.py --train ALIGNED_AUDIO --alignments FOLDER --test AUDIO --out probes/
"""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np

import earspan

WORDS, RIDGE, HELD_OUT = 50, 0.01, 5  # the commonest, of a unit's variance, and every fifth

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--model", default="openai/whisper-tiny")
parser.add_argument("--layers", nargs="+", default=["conv2", "layers.[0-3]"])
parser.add_argument("--train", required=True)
parser.add_argument("--alignments")
parser.add_argument("--test", required=True)
parser.add_argument("--out", type=Path, required=True)
given = parser.parse_args()


def loudness(recording, times):
    """The logarithm of the power in 25 ms around each time, over the recording's own."""
    samples, width = recording.read(), round(0.025 * recording.sample_rate)
    power = np.convolve(samples**2, np.ones(width) / width, "same") / samples.var()
    return np.log(np.interp(times * recording.sample_rate, np.arange(len(power)), power) + 1e-3)


def spoken(spans, labels, times):
    """[time, label]: 1 while that phone or word is being said."""
    present = np.zeros((len(times), len(labels)))
    for start, end, label, *_ in spans:
        if (plain := label.rstrip("012")) in labels:  # without a vowel's stress
            present[(times >= start) & (times < end), labels.index(plain)] = 1
    return present


def targets(index, times):
    return {
        "loudness": loudness(corpus.recordings[index], times)[:, None],
        "phones": spoken(corpus.alignments[index].phones, phones, times),
        "words": spoken(corpus.alignments[index].words, words, times),
    }


def ridge(inputs, outputs):
    inputs, outputs = inputs - inputs.mean(0), outputs - outputs.mean(0)
    products = inputs.T @ inputs
    penalty = RIDGE * np.median(products.diagonal()) * np.eye(len(products))
    return np.linalg.solve(products + penalty, inputs.T @ outputs)


model = earspan.load_model(given.model)
corpus = earspan.load_corpus(given.train, alignments=given.alignments)
aligned = [index for index, each in enumerate(corpus.alignments) if each]
phones = sorted({p.label.rstrip("012") for i in aligned for p in corpus.alignments[i].phones})
counts = Counter(word.label for index in aligned for word in corpus.alignments[index].words)
words = [word for word, _ in counts.most_common(WORDS)]
responses = earspan.layer_responses(model, corpus, layers=given.layers)

layers = list(responses[0])
for layer in list(layers):
    own = [responses[index][layer] for index in aligned]
    wanted = [targets(index, each.time.values) for index, each in zip(aligned, own, strict=True)]
    inputs = np.concatenate(own, dtype=float)
    tested = np.repeat(np.arange(len(own)) % HELD_OUT == 0, [len(each) for each in own])
    for name in wanted[0]:
        outputs = np.concatenate([each[name] for each in wanted])
        matrix = ridge(inputs[~tested], outputs[~tested])
        pairs = zip((inputs[tested] @ matrix).T, outputs[tested].T, strict=True)
        fit = np.median([np.corrcoef(a, b)[0, 1] for a, b in pairs if b.any()])
        print(f"{name} from {layer}: a median correlation of {fit:.2f} on held-out utterances")
        model = model.with_readout(f"{name} from {layer}", layer, matrix)
        layers.append(f"{name} from {layer}")
del responses

durations = [0.02, 0.04, 0.08, 0.12, 0.2, 0.34, 0.58, 1.0]
result = earspan.measure_windows(
    model, given.test, layers=layers, durations=durations, segments=600, stretch=1.5
)
print(result)
result.save(given.out, overwrite=True)
earspan.write_report(result, given.out / "report.html", overwrite=True)
