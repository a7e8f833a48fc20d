"""Batch epochs: each node becomes the neighborhood-weighted mean of the rows."""

import math

import numpy as np

from somcli.backends.base import Backend
from somcli.dataset.chunks import spread_out
from somcli.training.plan import Plan
from somcli.training.probe import Probe
from somcli.training.schedules import evaluate, progress
from somcli.training.state import Epoch, State

TOPOGRAPHIC_GOAL = 0.10
_ROWS_PER_NEIGHBORHOOD = 40
_LEAST_SAMPLE = 8192  # so that a rare population still has rows in it
_FIRST_STRIDE, _STRIDE_DECAY = 0.15, 0.88  # changes of the radius, as logarithms
_TUNING_RANGE = (0.3, 1.6)  # of the radius at which the schedule ends


class BatchLearner:
    def __init__(self, plan: Plan, backend: Backend, probe: Probe, seed: int) -> None:
        self._plan, self._backend, self._probe, self._seed = (
            plan,
            backend.holding(np.empty(0)),
            probe,
            seed,
        )
        self._scheduled = plan.length - plan.tuning
        assert plan.training.radius
        self._radii = evaluate(
            plan.training.radius, progress(np.arange(self._scheduled), self._scheduled)
        )

    def next_stop(self, done: int) -> int:
        return done + 1

    def snapshot_marks(self) -> list[int]:
        marks = np.linspace(self._plan.length, 0, self._plan.training.snapshots)
        return sorted(set(np.rint(marks).astype(int).tolist()))

    def advance(self, state: State, stop: int) -> State:
        if state.done < self._scheduled:
            return self._epoch(state, float(self._radii[state.done]))
        return self._tune(state)

    def _epoch(self, state: State, radius: float) -> State:
        data, plan = self._backend.data, self._plan
        rows = self._sample_size(state.done, radius)
        rng = np.random.default_rng([self._seed, state.done])
        numbers = spread_out(data.count, rows, rng) if rows < data.count else None
        if self._backend.weights is not state.weights:
            self._backend = self._backend.holding(state.weights)
        exact = plan.training.sampling == "all"
        self._backend.epoch(plan.neighborhood, radius, numbers, exact=exact)
        weights = self._backend.weights
        done = state.done + 1
        next_rows = self._sample_size(done, self._radii[min(done, self._scheduled - 1)])
        errors = self._probe.errors(self._backend.search(next_rows * (done < plan.length)))
        epoch = Epoch(done, radius, math.nan, rows, *errors)
        return state._replace(weights=weights, done=done, history=(*state.history, epoch))

    def _sample_size(self, epoch: int, radius: float) -> int:
        """A wide neighborhood averages many nodes' rows, so few rows settle its mean."""
        data, plan = self._backend.data, self._plan
        # A sample could miss the few rows that hold most of the weight.
        if plan.training.sampling == "all" or data.is_weighted or epoch >= self._scheduled - 1:
            return data.count
        width = radius * min(plan.neighborhood.extent / 2.5, 1)
        reached = max(width**plan.lattice.dimensions, 1e-3)
        wanted = max(_ROWS_PER_NEIGHBORHOOD * plan.lattice.count / reached, _LEAST_SAMPLE)
        return int(wanted) if wanted < 0.75 * data.count else data.count

    def _tune(self, state: State) -> State:
        """Narrows the radius while the topographic error allows, or else widens it, by ever less.

        The errors waver from epoch to epoch, so training ends with the best map met on the way.
        """
        tried, goal = state.history[self._scheduled - 1 :], TOPOGRAPHIC_GOAL
        if not self._probe.is_complete:
            goal -= 2 * math.sqrt(goal * (1 - goal) / self._probe.size)

        def merit(epoch: Epoch) -> tuple[float, float]:
            return max(epoch.topographic_error, goal), epoch.quantization_error

        stride = _FIRST_STRIDE * _STRIDE_DECAY ** (len(tried) - 1)
        radius = tried[-1].radius * math.exp(
            stride if tried[-1].topographic_error > goal else -stride
        )
        radius = float(np.clip(radius, *np.multiply(_TUNING_RANGE, self._radii[-1])))
        best = min(tried, key=merit)
        state = state._replace(best=state.weights) if best is tried[-1] else state
        state = self._epoch(state, radius)
        if state.done < self._plan.length or merit(state.history[-1]) < merit(best):
            return state
        history = *state.history[:-1], best._replace(epoch=state.done)
        return state._replace(weights=state.best, history=history)
