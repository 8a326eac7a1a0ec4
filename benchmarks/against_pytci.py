"""earspan and PyTCI side by side: time, peak memory, audio fed, and error against a long run.

    python benchmarks/against_pytci.py deepspeech2-256 LibriSpeech/test-clean --pytci PyTCI/

Each part runs in a process of its own and is kept under --out, so the command can be resumed.
"""

import argparse
import json
import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import peer
from untrained import SIZES, random_deepspeech2

import earspan
from earspan.analyses.windows.options import PAPER_DURATIONS


def load(name):
    if name in SIZES:
        return random_deepspeech2(name)
    return earspan.load_model("facebook/wav2vec2-base-960h")


def run_pytci(arguments, out):
    if arguments.model in SIZES:
        respond = peer.deepspeech2_layers(load(arguments.model).module)
    else:
        respond = peer.wav2vec2_layers()
    excerpts = peer.draw_excerpts(arguments.audio, arguments.segments)
    peer.run(peer.import_pytci(arguments.pytci), respond, excerpts, PAPER_DURATIONS, out)


def run_earspan(arguments, out, options):
    model, measure = load(arguments.model), earspan.measure_windows
    start = time.perf_counter()
    result = measure(model, arguments.audio, **options)
    cost = {
        "seconds": time.perf_counter() - start,
        "memory": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024,
        "audio": result.dataset.fed_seconds,
        "in_model": result.dataset.model_seconds,
    }
    result.save(out, overwrite=True)
    (out / "cost.json").write_text(json.dumps(cost))


def alone(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        process.submit(function, *arguments).result()


def earspan_part(arguments, name, **options):
    out = arguments.out / arguments.model / name
    if not (out / "cost.json").exists():
        alone(run_earspan, arguments, out, options)
    return earspan.load_result(out), json.loads((out / "cost.json").read_text())


def row(name, cost, windows, truth):
    """Errors are over the units with a window in the long run. A miss is an infinite error."""
    error = np.nan_to_num(np.abs(windows / truth - 1), nan=np.inf)[np.isfinite(truth)]
    median, high = np.quantile(error, [0.5, 0.9], method="nearest")
    return {
        "run": name,
        "seconds": round(cost["seconds"], 1),
        "peak GB": round(cost["memory"] / 1e9, 2),
        "audio fed (s)": round(cost["audio"]),
        "outside model": f"{1 - cost['in_model'] / cost['seconds']:.1%}"
        if "in_model" in cost
        else "",
        "median error": f"{median:.2%}",
        "90th percentile": f"{high:.2%}",
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", choices=[*SIZES, "wav2vec2"])
    parser.add_argument("audio", type=Path, help="a folder of 16 kHz FLAC files")
    parser.add_argument("--pytci", type=Path, required=True, help="a checkout of naplab/PyTCI")
    parser.add_argument("--segments", type=int, default=400)
    parser.add_argument("--same-design", action="store_true", help="run earspan's even design too")
    parser.add_argument("--precisions", type=float, nargs="+", default=[0.1])
    parser.add_argument("--reference", type=float, default=0.02, help="the long run's precision")
    parser.add_argument("--reference-seconds", type=float, help="the most that it may take")
    parser.add_argument("--out", type=Path, default=Path("benchmark-run"))
    arguments = parser.parse_args()

    folder = arguments.out / arguments.model / "pytci"
    alone(run_pytci, arguments, folder)
    parts = [np.load(file) for file in sorted(folder.glob("*.npz"))]
    cost = {name: sum(float(part[name]) for part in parts) for name in ("seconds", "audio")}
    cost["memory"] = max(int(part["memory"]) for part in parts)

    runs = {f"precision {each}": {"precision": each} for each in arguments.precisions}
    runs |= {f"{name}, float32": each | {"full_precision": True} for name, each in runs.items()}
    if arguments.same_design:
        runs = {f"{arguments.segments} segments": {"segments": arguments.segments}} | runs
    ours = {name: earspan_part(arguments, name, **options) for name, options in runs.items()}
    long, long_cost = earspan_part(
        arguments,
        "reference",
        durations=PAPER_DURATIONS,
        precision=arguments.reference,
        max_seconds=arguments.reference_seconds,
        seed=1,
    )
    truth = long.dataset.window_ms.values[0]

    # PyTCI smooths and interpolates in its own way. That is no error, so its truth is its own
    # estimate from the long run's peaks.
    tci = peer.import_pytci(arguments.pytci)
    theirs, their_truth = (
        tci.estimate_integration_window([each[None] for each in peaks], PAPER_DURATIONS)
        for peaks in ([part["peaks"] for part in parts], long.dataset.peak.values[0])
    )
    their_truth[np.isnan(truth)] = np.nan
    offsets = pd.Series(theirs / their_truth).groupby(long.dataset.layer.values).transform("median")
    rows = [
        row("PyTCI", cost, theirs, their_truth),
        row("PyTCI, each layer's bias removed", cost, theirs / offsets.to_numpy(), their_truth),
        *(
            row(f"earspan, {n}", c, r.dataset.window_ms.values[0], truth)
            for n, (r, c) in ours.items()
        ),
        row("the long run", long_cost, truth, truth),
    ]
    print(pd.DataFrame(rows).to_string(index=False))


if __name__ == "__main__":
    main()
