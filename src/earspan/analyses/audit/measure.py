"""`audit_streaming` and `assert_streams`."""

import json
import math
from collections.abc import Callable
from contextlib import closing
from itertools import count
from typing import Any

import numpy as np
import pandas as pd
import torch

from earspan.analyses.audit import chunking, neighbours, subject
from earspan.analyses.audit.bounds import Bound, Search
from earspan.analyses.audit.cuts import FUTURE, PAST, Cuts
from earspan.analyses.audit.options import AuditOptions
from earspan.analyses.audit.result import Audit
from earspan.analyses.audit.sketches import MIXTURES, Sketcher
from earspan.errors import EarspanError
from earspan.inputs.audio.pool import Pool, choose_pieces
from earspan.inputs.audio.recordings import Samples
from earspan.inputs.corpus.corpus import load_corpus
from earspan.models.layers import survey
from earspan.models.loading import model_of
from earspan.models.model import Model
from earspan.options import function_of
from earspan.progress import progress_bar
from earspan.results.storage import StrPath
from earspan.runtime.devices import choose_device, running

SURVEY_SECONDS, POOL_SECONDS = 9.6, 120
USUAL_PASSES = 400  # for the progress bar, since their number is not known beforehand
NEAR_ROUNDING = (
    "The farthest sound changes the output by little more than this model's rounding, so its "
    "look-ahead may be short by part of a frame. In float64 it would be exact."
)
LEAK_VALUES = 12  # over which a leak's size is averaged


@function_of(AuditOptions)
def audit_streaming(options: AuditOptions) -> Audit:
    """Find how far ahead and back every module of `model` hears, to the sample.

    It also tests whether padding or a batch changes the output, and what overlap chunks need.
    """
    model = subject.with_real_outputs(model_of(options.model))
    rate, device = model.sample_rate, choose_device(model, options.device)
    span = round(min(options.span, (model.block or math.inf) / 2) * rate)
    sound, audio = _sound(options, rate, subject.input_length(model, span))
    per_sample = 1000 / rate

    with running(model, device), progress_bar("Auditing", show=options.progress) as report:
        found = survey(model, device, SURVEY_SECONDS)
        outputs = subject.outputs_of(found)
        sketcher = Sketcher(model, found.layers, device, sound)
        subject.check_repeatable(sketcher)
        compared = _against_offline(options.offline, sketcher, outputs)
        tick = _ticker(report)
        future, past = (Search(Cuts(sketcher, side, span, tick).begin()) for side in (FUTURE, PAST))
        ahead, back = future.bounds(outputs), past.bounds(outputs)
        leading, trailing = _farthest(ahead, outputs, model), _farthest(back, outputs, model)
        period = future.period(leading, ahead[leading])
        if math.isnan(period):
            period = past.period(trailing, back[trailing])
        look_ahead, history = ahead[leading].worst, back[trailing].worst
        leak = _leak(future.cuts, leading, ahead[leading], (options.max_look_ahead or 0) * rate)
        overlap = chunking.exact_overlap(sketcher, outputs, look_ahead, history, period)
        padding = neighbours.padding_reach(sketcher, future.cuts.rounding)
        batch = neighbours.batch_change(sketcher, future.cuts.rounding)
        report(1, 1)

    in_samples = {
        "look_ahead_ms": [bound.worst for bound in ahead.values()],
        "history_ms": [bound.worst for bound in back.values()],
        "least_look_ahead_ms": [bound.least for bound in ahead.values()],
        "least_history_ms": [bound.least for bound in back.values()],
        "padding_ms": [padding[name] for name in found.layers],
    }
    table = (per_sample * pd.DataFrame(in_samples, dtype=float)).round(9) + 0.0  # never -0
    table.insert(0, "layer", list(found.layers))
    table["batch_change"] = [batch[name] for name in found.layers]
    table["rounding"] = list(future.cuts.rounding.values())
    table["is_output"] = table.layer.isin(outputs)
    facts = model.facts() | {
        "audio": audio,
        "settings": json.dumps(options.settings() | {"span": span / rate}),
        "device": device.type,
        "sample_rate": rate,
        "offset": model.offset,
        "period_ms": per_sample * period,
        "leak": leak,
        "overlap_ms": tuple(per_sample * each for each in overlap),
    }
    facts["worst_frame"] = ahead[leading].frame
    faint = leading in future.cuts.near_rounding and 0 < look_ahead < math.inf
    return Audit.of(table, [NEAR_ROUNDING] if faint else [], facts | compared).announced()


def assert_streams(model: Model | StrPath, max_look_ahead: float = 0.0, **options: Any) -> Audit:
    """Raise AssertionError if the output looks more than `max_look_ahead` seconds ahead.

    The message names the module at fault. It also fails if the model differs from an `offline` form
    that is given. Other keywords are those of `audit_streaming`.
    """
    __tracebackhide__ = True  # pytest then shows the caller's line
    options.setdefault("progress", False)
    audit = audit_streaming(model, max_look_ahead=max_look_ahead, **options)
    if not audit.passes:
        raise AssertionError(audit.finding())
    return audit


def _sound(options: AuditOptions, sample_rate: int, length: int) -> tuple[Samples, str]:
    """What the model hears, and its name. A faint noise keeps pauses from hiding a change."""
    noise = subject.noise(length)
    if options.audio is None:
        return noise, "noise"
    corpus = load_corpus(options.audio, sample_rate=options.sample_rate)
    pieces = choose_pieces(corpus.recordings, POOL_SECONDS, 0)
    with closing(Pool(corpus.recordings, pieces, sample_rate=sample_rate)) as pool:
        if not pool.seconds:
            raise EarspanError(" ".join(["No audio can be used.", *corpus.left_out(pool.skipped)]))
        excerpt = min(pool.longest(1), length)
        centres = pool.draw(np.random.default_rng(0), math.ceil(length / excerpt), excerpt)
        sound = np.resize(pool.read(centres, excerpt), length) + noise / 100
    return sound.astype(np.float32), corpus.name


def _ticker(report: Callable[[float, float], None]) -> Callable[[], None]:
    passes = count(1)

    def tick() -> None:
        done = next(passes)
        report(done, max(USUAL_PASSES, 1.1 * done))

    return tick


def _farthest(bounds: dict[str, Bound], outputs: list[str], model: Model) -> str:
    """The output that hears the farthest."""
    if heard := [name for name in outputs if not math.isnan(bounds[name].worst)]:
        return max(heard, key=lambda name: bounds[name].worst)
    raise EarspanError(
        f"No sound changes the output of {model.name}, so nothing can be shown of it. If it "
        "ignores noise, give it audio."
    )


def _leak(cuts: Cuts, name: str, bound: Bound, budget: float) -> float:
    """How much of the worst frame comes from sound past the budget, as a share of the deviation."""
    if bound.worst <= budget + 1e-6:
        return 0.0
    sound = cuts.sketcher.sound
    middle = int(cuts.span / 2 / cuts.sketcher.layers[name].hop)
    frame = bound.frame if math.isfinite(bound.worst) else middle
    cut = math.floor(cuts.stamp(name, frame) + budget + 1e-6) + 1
    trials = math.ceil(LEAK_VALUES / min(cuts.sketcher.layers[name].units, MIXTURES))
    others = (np.roll(sound, 997 * trial) for trial in range(1, trials + 1))
    changes = [cuts.changes(cut, other, len(sound), [name])[name][frame] for other in others]
    return float((torch.stack(changes).square().mean() / 2).sqrt())  # each holds two sounds' parts


def _against_offline(source: Any, sketcher: Sketcher, outputs: list[str]) -> dict[str, Any]:
    """The first to differ of the outputs that both forms have, or else of their last ones."""
    if source is None:
        return {}
    offline, model = subject.with_real_outputs(model_of(source, "offline")), sketcher.model
    if (offline.sample_rate, offline.block) != (model.sample_rate, model.block):
        raise EarspanError("The offline form must have the model's sample rate, and any block.")
    layers, sound, facts = sketcher.layers, sketcher.sound, []
    chunked = {
        name: chunking.frames_of(model, layers[name], sound, sketcher.device) for name in outputs
    }
    with running(offline, offline.device):
        found = survey(offline, offline.device, SURVEY_SECONDS)
        theirs = subject.outputs_of(found)
        pairs = {name: name for name in outputs if name in theirs} or {outputs[-1]: theirs[-1]}
        for name, other in pairs.items():
            chunking.check_comparable(layers[name], found.layers[other])
            whole = chunking.frames_of(offline, found.layers[other], sound, offline.device)
            agreement = chunking.agreement(chunked[name], whole, sketcher.shape_rounding)
            frame_ms = float(1000 * layers[name].hop / model.sample_rate)
            facts.append({"offline": tuple(map(float, agreement)), "frame_ms": frame_ms})
    return min(facts, key=_ms_to_difference)


def _ms_to_difference(facts: dict[str, Any]) -> float:
    return float(np.nan_to_num(facts["offline"][0] * facts["frame_ms"], nan=math.inf))
