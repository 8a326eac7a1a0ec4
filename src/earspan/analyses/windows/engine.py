"""Running rounds, stage by stage, until the windows are known well enough."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field

import numpy as np
from torch import Tensor

from earspan.analyses.windows import plan
from earspan.analyses.windows.design import SLOT_BLOCKS, Round
from earspan.analyses.windows.estimate import Peaks, estimate_windows
from earspan.analyses.windows.experiment import Experiment
from earspan.analyses.windows.stimuli import Layout
from earspan.analyses.windows.totals import Totals
from earspan.analyses.windows.unfinished import UnfinishedRun, differences, identity
from earspan.errors import EarspanError
from earspan.inputs.audio.recordings import Samples
from earspan.runtime.processes import Processes

WORK_PER_SAVE = 50  # saving takes at most one part in this many of a run's time


@dataclass
class Schedule:
    """The rounds planned so far, of which the first `done` have been added up."""

    rounds: list[Round] = field(default_factory=list)
    done: int = 0
    pilot: int = 0
    """How many of the rounds are the pilot's."""
    expected: float = 0
    """Blocks that the whole run is expected to take."""


class Engine:
    def __init__(
        self,
        experiment: Experiment,
        processes: Processes,
        checkpoint: UnfinishedRun | None,
        report: Callable[[float, float], None],
    ) -> None:
        self.experiment, self.processes = experiment, processes
        self.checkpoint, self.report = checkpoint, report
        self.totals = [Totals(experiment) for _ in experiment.options.factors]
        self.schedule = Schedule()
        self._next_save = 0.0

    def run(self, deadline: float) -> list[Peaks]:
        """Run until the plan is met or, after the pilot, `time.monotonic` passes `deadline`."""
        self._resume()
        while True:
            in_time = self._run_stage(deadline)
            self.processes.add_up(self._sums())
            peaks = [totals.read_peaks() for totals in self.totals]
            if not in_time:
                return peaks
            if not self._plan(peaks):
                self.report(1, 1)
                self._save()
                return peaks
            self._leave_totals_to_first()

    def _resume(self) -> None:
        if self.processes.count > 1:
            first, *others = self.processes.gather(identity(self.experiment))
            if changed := ", ".join(filter(None, {differences(first, each) for each in others})):
                raise EarspanError(f"The processes of this run differ in: {changed}.")
        tensors = [*self._sums(), *self._lags()]
        saved = self.processes.first(self.checkpoint.load(tensors) if self.checkpoint else None)
        if saved:
            self.schedule = Schedule([Round(*each) for each in saved.pop("rounds")], **saved)
            self.processes.add_up(self._lags())
        else:
            self._plan([])
            self.schedule.pilot = len(self.schedule.rounds)

    def _plan(self, peaks: list[Peaks]) -> bool:
        """Add the next stage, which depends on the finished ones alone. False if none is needed."""
        experiment, schedule = self.experiment, self.schedule
        design, options, durations = experiment.design, experiment.options, experiment.durations
        words = experiment.stimuli.words
        limit = np.inf if words is None else len(words)
        cost = 1 / np.array([design.per_block(each) for each in durations])
        have = peaks[0].segments if peaks else np.zeros(len(durations), np.int64)
        want = np.maximum(have, options.segments or plan.PILOT_SEGMENTS)
        if not peaks:
            # A pilot also finds the lags at which later rounds keep their groups.
            more = np.where(want < 4 * plan.PILOT_SEGMENTS, want, plan.PILOT_SEGMENTS)
        elif options.target is None:
            more = want - have
        else:
            rates = [estimate_windows(p, options.threshold, pooled=options.pooled) for p in peaks]
            layers = list(experiment.runner.framing.columns.values())
            want = plan.segments_for_precision(rates, layers, have, cost, options.target)
            want = np.maximum(np.minimum(want, limit - SLOT_BLOCKS + 1), have).astype(np.int64)
            smallest = np.array([design.rounds(each, 0, 1)[0].segments for each in durations])
            more = plan.next_stage(have, want, smallest, cost)

        stage = []
        for duration, earlier, count in zip(durations, have.tolist(), more.tolist(), strict=True):
            rounds = design.rounds(duration, earlier, count, limit)
            stage += [(index / len(rounds), each) for index, each in enumerate(rounds)]
        # Durations take turns, so that a run that runs out of time has served them all.
        schedule.rounds += self.processes.first([each for _, each in sorted(stage)])
        later = np.maximum(want - have - more, 0) @ cost
        schedule.expected = float(sum(map(design.blocks, schedule.rounds)) + later)
        return schedule.done < len(schedule.rounds)

    def _run_stage(self, deadline: float) -> bool:
        """Run the rounds that are left, one for each process at a time. False if time ran out."""
        schedule, processes = self.schedule, self.processes
        runner, design = self.experiment.runner, self.experiment.design
        pilot = schedule.done < schedule.pilot
        stimuli = self._stimuli(schedule.rounds[schedule.done + processes.rank :: processes.count])
        blocks_done = sum(map(design.blocks, schedule.rounds[: schedule.done]))
        self.report(blocks_done, schedule.expected)
        while step := schedule.rounds[schedule.done : schedule.done + processes.count]:
            now = time.monotonic()
            late, due = processes.first((now > deadline and not pilot, now > self._next_save))
            if due or late:
                processes.add_up(self._sums())
                self._save()
                self._leave_totals_to_first()
            if late:
                return False
            for totals in self.totals if processes.rank < len(step) else []:
                blocks, layout = next(stimuli)
                totals.add(runner.respond(blocks, design.kept).bands, layout, pilot=pilot)
            schedule.done += len(step)
            blocks_done += sum(map(design.blocks, step))
            self.report(blocks_done, schedule.expected)
        return True

    def _stimuli(self, rounds: list[Round]) -> Iterator[tuple[Samples, Layout]]:
        """Each round's blocks at each rate, built while the model runs those before."""
        experiment = self.experiment
        with ThreadPoolExecutor(1) as builder:
            futures = (
                builder.submit(experiment.stimuli.build, each, factor)
                for each in rounds
                for factor in experiment.options.factors
            )
            ready = next(futures, None)
            while ready:
                coming = next(futures, None)
                yield ready.result()
                ready = coming

    def _sums(self) -> list[Tensor]:
        return [sums for totals in self.totals for sums in totals.sums()]

    def _lags(self) -> list[Tensor]:
        return [lags for totals in self.totals for lags in totals.lags()]

    def _save(self) -> None:
        if self.checkpoint is None:
            self._next_save = np.inf
            return
        began = time.monotonic()
        self.checkpoint.save([*self._sums(), *self._lags()], asdict(self.schedule))
        self._next_save = began + WORK_PER_SAVE * (time.monotonic() - began)

    def _leave_totals_to_first(self) -> None:
        """After a sum over processes only one may keep it, or the next sum would repeat it."""
        if self.processes.rank > 0:
            for sums in self._sums():
                sums.zero_()
