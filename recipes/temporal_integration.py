"""Keshishian et al. (2021), from a corpus to its figures. Run it again to resume.

python recipes/temporal_integration.py --train LibriSpeech/train-* --test LibriSpeech/test-clean \\
    --out paper/
"""

import argparse
from pathlib import Path

import earspan

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--train", nargs="+", required=True)
parser.add_argument("--test", nargs="+", required=True)
parser.add_argument("--out", type=Path, required=True)
parser.add_argument("--alignments", help="Of the test speech. By default they are made.")
parser.add_argument("--small", action="store_true", help="Small models and short measurements.")
parser.add_argument("--appendix", action="store_true", help="Add the controls of section 7.")
parser.add_argument("--epochs", type=int, help="By default the presets'.")
given = parser.parse_args()
out, size = given.out, "-small" if given.small else ""
record, arguments = out / "arguments.txt", str(vars(given) | {"appendix": None})
if record.exists() and record.read_text() != arguments:
    parser.error(f"{out} holds steps from other arguments: {record.read_text()}")
out.mkdir(parents=True, exist_ok=True)
record.write_text(arguments)


def step(name, make):
    if not (out / name / "report.html").exists():
        result = make()
        result.save(out / name, overwrite=True)
        earspan.write_figures(result, out / name, overwrite=True)
        earspan.write_report(result, out / name / "report.html")
    print(name, result := earspan.load_result(out / name), sep="\n")
    return result


def trained(family, targets="graphemes"):
    folder = out / f"{family}-{targets}"
    earspan.train(family + size, given.train, folder, targets=targets, epochs=given.epochs)
    return earspan.list_epochs(folder)


def windows(name, checkpoint, **options):
    design = {"words": "frequent", "alignments": alignments, "segments": 6184}
    if given.small:
        durations = [0.02, 0.04, 0.06, 0.1, 0.14, 0.2, 0.28, 0.4, 0.58, 0.84, 1.2]
        design = {"durations": durations, "precision": 0.15}
    options = design | {"stretch": [0.8, 1.2, 1.6], "checkpoint": out / name / "sums"} | options
    model = earspan.load_model(checkpoint)
    return step(name, lambda: earspan.measure_windows(model, given.test, **options))


alignments = given.alignments or out / "alignments"
if not (given.alignments or (out / "figure-1").exists()):
    earspan.align_corpus(given.test, alignments, overwrite=True)
step("figure-1", lambda: earspan.measure_durations(given.test, alignments=alignments))

last = trained("deepspeech2")[-1]
first = last.with_stem("epoch-0000")
step("error-rates", lambda: earspan.evaluate(last, given.test, stretch=[0.8, 1.2]))
runs = {"untrained": windows("untrained", first), "trained": windows("figures-2-and-4", last)}
step("figures-3-and-4", lambda: earspan.compare(runs))

# Section 6 matches the architectures at 10% word error. Small ones meet at the weakest's best.
speech = [each.source for each in earspan.load_corpus(given.test).recordings]
speech = speech[:: -(-len(speech) // 50)] if given.small else speech
epochs = {family: trained(family) for family in ("deepspeech2", "bilstm", "quartznet")}
scores = {
    family: step(f"epochs-{family}", lambda each=each: earspan.evaluate(each, speech))
    for family, each in epochs.items()
}
weakest = max(each.to_dataframe().cer.min() for each in scores.values())
target = (min(weakest, 1), "cer") if given.small else (0.1, "wer")
matched = {
    family: windows(family, each.nearest(*target), stretch=[0.8, 1.2])
    for family, each in scores.items()
}
step("figure-5", lambda: earspan.compare(matched, by_position=True))

if given.appendix:
    rare = {"words": "infrequent", "alignments": alignments}
    controls = {
        "graphemes": runs["trained"],
        "words": windows("words", trained("deepspeech2", "words")[-1]),
        "vocoder": windows("vocoder", last, stretcher="vocoder"),
        "natural context": windows("natural-context", last, context="natural"),
        "infrequent words": windows("infrequent-words", last, **rare),
    }
    step("appendix", lambda: earspan.compare(controls))
