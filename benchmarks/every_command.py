"""Time and peak memory of every command, on one input and on one ten times its size.

python benchmarks/every_command.py LibriSpeech/train-clean-5 CTC_MODEL ENCODER_DECODER

Each command runs in a process of its own, in which the public functions are timed too.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import earspan

WIDE = """
import torch
def bank(units):
    return torch.nn.Sequential(
        torch.nn.Unflatten(1, (1, -1)), torch.nn.Conv1d(1, 32, 400, 320), torch.nn.ReLU(),
        torch.nn.Conv1d(32, units, 9, padding=4),
    )
x1, x10 = bank(1000), bank(10_000)
"""


def timed_command():
    """Run the command in the arguments, and print each public function's seconds last."""
    from earspan.cli.app import main

    seconds, lookup = {}, earspan.__getattr__

    def timed(name):
        function = lookup(name)

        def call(*arguments, **keywords):
            began = time.perf_counter()
            value = function(*arguments, **keywords)
            seconds[name] = seconds.get(name, 0) + time.perf_counter() - began
            return value

        return call

    earspan.__getattr__ = timed
    try:
        main()
    finally:
        print(json.dumps({name: round(each, 1) for name, each in seconds.items()}))


def run(label, line):
    began, command = time.perf_counter(), [sys.executable, __file__, "--timed", *line.split()]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    output, (_, status, usage) = process.stdout.read(), os.wait4(process.pid, 0)
    shown = output if status else output.splitlines()[-1]
    seconds, gigabytes = time.perf_counter() - began, usage.ru_maxrss / 1e6
    print(f"{line.split()[0]}, {label}: {seconds:.1f} s, {gigabytes:.2f} GB, {shown}", flush=True)


def some(files, count, folder):
    """A folder of `count` utterances with their transcripts."""
    Path(folder).mkdir()
    for file in files[:: len(files) // count][:count]:
        for each in [file, *file.parent.glob("*.trans.txt")]:
            if not Path(folder, each.name).exists():
                Path(folder, each.name).symlink_to(each)
    return folder


def every_command(audio, ctc, attending):
    files = sorted(audio.rglob("*.flac"))
    Path("wide.py").write_text(WIDE)
    durations = "--durations 0.04,0.08,0.16,0.28,0.48,0.84"
    for n in (1, 10):
        few, many = some(files, 15 * n, f"few{n}"), some(files, 100 * n, f"many{n}")
        run(
            f"{300 * n} segments",
            f"windows {ctc} {audio} {durations} --segments {300 * n} --out w{n}",
        )
        run(
            f"{1000 * n} units",
            f"windows wide.py:x{n} many1 --layers 3 {durations} --segments 300 --out u{n}",
        )
        run(
            f"{300 * n} segments, directions",
            f"windows {ctc} {audio} {durations} --segments {300 * n} --directions --out v{n}",
        )
        run(f"{2 * n} s", f"audit {ctc} --span {2 * n} --out b{n}")
        run(f"{1000 * n} units", f"report u{n} --figures u{n}/figures")
        run(f"{1000 * n} units", f"compare a=u{n} b=u{n} --out c{n}")
        run(f"{1000 * n} units", f"fit u{n} --out f{n}")
        run(f"{15 * n} utterances", f"attention {attending} {few} --history 1,4 --out a{n}")
        run(
            f"{15 * n} utterances",
            f"alignment-heads {attending} {few} --out h{n}",
        )
        run(
            f"{16 * n} excerpts",
            f"context {ctc} many1 --excerpts {16 * n} --wer-seconds {30 * n} --out x{n}",
        )
        run(f"{100 * n} utterances", f"evaluate {ctc} {many} --out e{n}")
        run(f"{100 * n} utterances", f"train bilstm-small {many} --epochs 1 --out t{n}")
        print(Path(f"t{n}/history.csv").read_text())
        run(f"{15 * n} utterances", f"align {few} --out g{n}")
        run(f"{15 * n} utterances", f"durations {few} --alignments g{n} --out d{n}")
        run(f"{60 * n} s", f"stimuli {audio} --seconds {60 * n} --out s{n}")
        simulate = (
            "import numpy, pathlib\nfor f in pathlib.Path('s1').glob('*.wav'): "
            f"numpy.save(f.with_suffix('.npy'), numpy.random.rand(4, 6000, {40 * n}))"
        )
        subprocess.run([sys.executable, "-c", simulate], check=True)
        run(f"{40 * n} channels", f"recordings s1/events.tsv s1 --rate 100 --out r{n}")
        shutil.rmtree(f"t{n}")
    run("", f"layers {ctc}")
    run("", "--help")


if sys.argv[1] == "--timed":
    del sys.argv[1]
    timed_command()
else:
    paths = [Path(each).absolute() for each in sys.argv[1:]]
    with tempfile.TemporaryDirectory() as work:
        os.chdir(work)
        every_command(*paths)
