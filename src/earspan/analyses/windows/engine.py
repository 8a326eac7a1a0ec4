"""Running rounds, stage by stage, until the windows are known well enough."""

import math
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from torch import Tensor

from earspan.analyses.windows.experiment import Experiment
from earspan.analyses.windows.rounds import Round
from earspan.analyses.windows.schedule import Schedule, essential_rounds, first_stage, next_stage
from earspan.analyses.windows.stimuli import Layout
from earspan.analyses.windows.totals import Reduced, Totals
from earspan.analyses.windows.unfinished import UnfinishedRun, differences, identity
from earspan.errors import EarspanError
from earspan.inputs.audio.recordings import Samples
from earspan.runtime.memory import give_back_free_pages
from earspan.runtime.processes import Processes
from earspan.stats.windows import Peaks

WORK_PER_SAVE = 50  # saving takes at most one part in this many of a run's time


class Engine:
    def __init__(
        self,
        experiment: Experiment,
        processes: Processes,
        unfinished: UnfinishedRun | None,
        report: Callable[[float, float], None],
    ) -> None:
        self.experiment, self.processes = experiment, processes
        self.unfinished, self.report = unfinished, report
        self.totals = [Totals(experiment) for _ in experiment.options.factors]
        self.schedule = Schedule()
        self._consistent = False
        """False while the totals and the schedule are being changed, and so may not agree."""
        self._next_save = 0.0
        self._block_seconds = 0.0
        """How long the last round took for each of its blocks."""

    def run(self, deadline: float) -> list[Peaks]:
        """Run until the plan is met, or another round would pass `deadline` on `time.monotonic`."""
        self._start()
        self._consistent = True
        while True:
            in_time = self._run_stage(deadline)
            self.processes.add_up(self._sums().values())
            peaks = [totals.read_peaks() for totals in self.totals]
            if not in_time:
                return peaks
            self._extend(*next_stage(self.experiment, self.schedule.durations, peaks))
            if self.schedule.done == len(self.schedule.rounds):
                self.schedule.finished = True
                self.report(1, 1)
                self._save()
                return peaks
            self._leave_totals_to_first()

    def salvage(self) -> list[Peaks] | None:
        """After Ctrl-C: save the rounds that are done, and give their peaks if there are enough."""
        if not self._consistent or self.processes.count > 1:
            return None
        self._save()
        enough = len(self.totals[0].segments()) >= 2
        return [totals.read_peaks() for totals in self.totals] if enough else None

    @contextmanager
    def _changing(self) -> Iterator[None]:
        """Around steps that leave the totals unusable if they are interrupted."""
        before, self._consistent = self._consistent, False
        yield
        self._consistent = before

    def _start(self) -> None:
        """Go on from the unfinished run, or plan the pilot."""
        if self.processes.count > 1:
            first, *others = self.processes.gather(identity(self.experiment))
            if changed := ", ".join(filter(None, {differences(first, each) for each in others})):
                raise EarspanError(f"The processes of this run differ in: {changed}.")
        saved = self.processes.first(self.unfinished.schedule() if self.unfinished else None)
        if saved is None:
            self._extend(*first_stage(self.experiment))
            self.schedule.essential = essential_rounds(self.schedule.rounds)
            return
        self.schedule = saved
        self._make_room()
        if self.unfinished:
            self.unfinished.load(self._sums() | self._lags())
            self._put_away()
        for name, best in self.processes.first(self._lags()).items():
            self._lags()[name].copy_(best)

    def _extend(self, rounds: list[Round], later_blocks: float) -> None:
        with self._changing():
            self.schedule.rounds += self.processes.first(rounds)
            planned = sum(self._blocks(self.schedule.rounds))
            self.schedule.expected = planned + later_blocks
            self._make_room()

    def _make_room(self) -> None:
        for totals in self.totals:
            for duration in self.schedule.durations:
                totals.make_room(duration)

    def _run_stage(self, deadline: float) -> bool:
        """Run the rounds that are left, one for each process at a time. False if time ran out."""
        schedule, processes = self.schedule, self.processes
        stimuli = self._stimuli(schedule.rounds[schedule.done + processes.rank :: processes.count])
        blocks_done = sum(self._blocks(schedule.rounds[: schedule.done]))
        self.report(blocks_done, schedule.expected)
        while step := schedule.rounds[schedule.done : schedule.done + processes.count]:
            began, blocks = time.monotonic(), max(self._blocks(step))
            late = (
                began + blocks * self._block_seconds > deadline
                and schedule.done >= schedule.essential
            )
            late, due = processes.first((late, began > self._next_save))
            if due or late:
                processes.add_up(self._sums().values())
                self._save()
                self._leave_totals_to_first()
            if late:
                return False
            reduced = self._run_round(stimuli) if processes.rank < len(step) else []
            with self._changing():
                for totals, each in zip(self.totals, reduced, strict=False):
                    totals.add(each)
                schedule.done += len(step)
            self._block_seconds = (time.monotonic() - began) / blocks
            blocks_done += sum(self._blocks(step))
            self.report(blocks_done, schedule.expected)
        return True

    def _blocks(self, rounds: list[Round]) -> list[int]:
        return [each.blocks(self.experiment.design) for each in rounds]

    def _run_round(self, stimuli: Iterator[tuple[Samples, Layout]]) -> list[Reduced]:
        reduced = []
        for totals in self.totals:
            blocks, layout = next(stimuli)
            responses = self.experiment.runner.respond(blocks, self.experiment.design.kept).bands
            reduced.append(totals.reduce(responses, layout))
        return reduced

    def _stimuli(self, rounds: list[Round]) -> Iterator[tuple[Samples, Layout]]:
        """Each round's blocks at each stretch factor, built while the model runs those before."""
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

    def _sums(self) -> dict[str, Tensor]:
        named = ((index, totals.sums()) for index, totals in enumerate(self.totals))
        return {f"{index}/{name}": sums for index, each in named for name, sums in each}

    def _lags(self) -> dict[str, Tensor]:
        named = ((index, totals.lags()) for index, totals in enumerate(self.totals))
        return {f"{index}/{name}": lags for index, each in named for name, lags in each}

    def _save(self) -> None:
        if self.unfinished is None:
            self._next_save = math.inf
            return
        began = time.monotonic()
        if self.totals[0].scratch.in_file:
            give_back_free_pages()  # saving brings all the sums into memory
        self.unfinished.save(self._sums() | self._lags(), self.schedule)
        self._put_away()
        self._next_save = began + WORK_PER_SAVE * (time.monotonic() - began)

    def _put_away(self) -> None:
        for totals in self.totals:
            totals.scratch.put_away()

    def _leave_totals_to_first(self) -> None:
        """After a sum over processes only one may keep it, or the next sum would repeat it."""
        if self.processes.rank > 0:
            for sums in self._sums().values():
                sums.zero_()
