"""Running rounds, stage by stage, until the windows are known well enough."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field

import numpy as np

from earspan.audio.recordings import Samples
from earspan.errors import EarspanError
from earspan.processes import Processes
from earspan.windows import plan
from earspan.windows.checkpoint import Checkpoint, differences, identity
from earspan.windows.design import Layout, Round
from earspan.windows.estimate import Peaks, estimate_windows
from earspan.windows.experiment import Experiment
from earspan.windows.totals import Totals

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
        checkpoint: Checkpoint | None,
        report: Callable[[float, float], None],
    ) -> None:
        self.experiment, self.processes = experiment, processes
        self.checkpoint, self.report = checkpoint, report
        self.totals = Totals(experiment)
        self.schedule = Schedule()
        self._next_save = 0.0

    def run(self, deadline: float) -> Peaks:
        """Run until the plan is met or, once the pilot is over, `time.monotonic` passes `deadline`."""
        self._resume()
        while True:
            in_time = self._run_stage(deadline)
            self.processes.add_up(self.totals.sums())
            peaks = self.totals.read_peaks() if in_time else None
            finished = peaks is None or not self._plan(peaks)
            if finished or time.monotonic() > self._next_save:
                self._save()
            if finished:
                return peaks or self.totals.read_peaks()
            self._leave_totals_to_first()

    def _resume(self) -> None:
        if self.processes.count > 1:
            first, *others = self.processes.gather(identity(self.experiment))
            if changed := ", ".join(filter(None, {differences(first, each) for each in others})):
                raise EarspanError(f"The processes of this run differ in: {changed}.")
        tensors = [*self.totals.sums(), *self.totals.lags()]
        saved = self.processes.first(self.checkpoint.load(tensors) if self.checkpoint else None)
        if saved:
            self.schedule = Schedule(**saved | {"rounds": [Round(*r) for r in saved["rounds"]]})
            self.processes.add_up(self.totals.lags())
        else:
            self._plan(None)
            self.schedule.pilot = len(self.schedule.rounds)

    def _plan(self, peaks: Peaks | None) -> bool:
        """Add the next stage, which depends on the finished ones alone. False if none is needed."""
        experiment, schedule = self.experiment, self.schedule
        design, settings, rate = experiment.design, experiment.settings, experiment.pool.rate
        durations = experiment.durations
        cost = np.array([1000 / design.segments(each, 1000) for each in durations])
        if peaks is None:
            have = np.zeros(len(durations), np.int64)
            want = have + (settings.segments or plan.PILOT_SEGMENTS)
            # The pilot also finds the lags at which later rounds keep their groups.
            more = want if want[0] < 4 * plan.PILOT_SEGMENTS else have + plan.PILOT_SEGMENTS
        elif settings.target is None:
            have = peaks.segments
            want = np.maximum(have, settings.segments or 0)
            more = want - have
        else:
            have = peaks.segments
            windows = estimate_windows(peaks, settings.threshold, pooled=settings.pooled)
            layers = list(experiment.layers.values())
            want = plan.segments_for_precision(windows, layers, have, cost, settings.target)
            smallest = [design.segments(d, design.round_sizes(d, 1, rate)[0]) for d in durations]
            more = plan.next_stage(have, want, np.array(smallest), cost)

        stage = []
        for duration, count in zip(durations, more.tolist(), strict=True):
            earlier = sum(each.duration == duration for each in schedule.rounds)
            sizes = design.round_sizes(duration, count, rate) if count else []
            stage += [
                (index / len(sizes), Round(duration, earlier + index, blocks))
                for index, blocks in enumerate(sizes)
            ]
        # Durations take turns, so that a run that runs out of time has served them all.
        schedule.rounds += self.processes.first([each for _, each in sorted(stage)])
        later = np.maximum(want - have - more, 0) @ cost
        schedule.expected = float(sum(each.blocks for each in schedule.rounds) + later * bool(stage))
        return schedule.done < len(schedule.rounds)

    def _run_stage(self, deadline: float) -> bool:
        """Run the rounds that are left, one for each process at a time. False if time ran out."""
        schedule, processes = self.schedule, self.processes
        recorder, design = self.experiment.recorder, self.experiment.design
        pilot = schedule.done < schedule.pilot
        stimuli = self._stimuli(schedule.rounds[schedule.done + processes.rank :: processes.count])
        blocks_done = sum(each.blocks for each in schedule.rounds[: schedule.done])
        self.report(blocks_done, schedule.expected)
        while step := schedule.rounds[schedule.done : schedule.done + processes.count]:
            now = time.monotonic()
            late, due = processes.first((now > deadline, now > self._next_save))
            if late and not pilot:
                return False
            if processes.rank < len(step):
                blocks, layout = next(stimuli)
                self.totals.add(recorder.record(blocks, design.kept), layout, pilot=pilot)
            schedule.done += len(step)
            blocks_done += sum(each.blocks for each in step)
            self.report(blocks_done, schedule.expected)
            if due:
                processes.add_up(self.totals.sums())
                self._save()
                self._leave_totals_to_first()
        return True

    def _stimuli(self, rounds: list[Round]) -> Iterator[tuple[Samples, Layout]]:
        """Each round's blocks, built while the model runs the round before."""
        experiment = self.experiment
        with ThreadPoolExecutor(1) as builder:
            futures = (
                builder.submit(experiment.design.build, each, experiment.pool, experiment.settings.seed)
                for each in rounds
            )
            ready = next(futures, None)
            while ready:
                coming = next(futures, None)
                yield ready.result()
                ready = coming

    def _save(self) -> None:
        if self.checkpoint is None:
            self._next_save = np.inf
            return
        began = time.monotonic()
        self.checkpoint.save([*self.totals.sums(), *self.totals.lags()], asdict(self.schedule))
        self._next_save = began + WORK_PER_SAVE * (time.monotonic() - began)

    def _leave_totals_to_first(self) -> None:
        """After a sum over processes only one may keep it, or the next sum would repeat it."""
        if self.processes.rank > 0:
            for sums in self.totals.sums():
                sums.zero_()
