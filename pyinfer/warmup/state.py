"""What warm-up knows between two stages, and the loop that runs a list of them."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

from numpy.random import Generator

from pyinfer.chains import Chains, Window
from pyinfer.engine.density import TRANSITIONS
from pyinfer.engine.frame import Frame
from pyinfer.kernels.jumps import Jumps
from pyinfer.kernels.loop import DIVERGING
from pyinfer.kernels.move import Hmc, Kernel, Move, Nuts
from pyinfer.parameters import Array
from pyinfer.run import Decision
from pyinfer.warmup.fit.laplace import NO_SURVEY, Survey
from pyinfer.warmup.modes.search import Peak
from pyinfer.warmup.settings import QUARTER_TURN, SETTINGS


@dataclass(frozen=True)
class State:
    """A stage moves the `chains`, and returns a changed copy of the rest. Setting `kernel` ends warm-up."""

    chains: Chains
    frame: Frame
    asked: int | None = None  # the transitions of each chain that the user asked for
    fresh_start: Callable[[Generator], Array] | None = None  # unless the user chose the starts
    step: float = math.nan
    move: Move | None = None  # the best guess so far
    survey: Survey = NO_SURVEY
    is_gaussian: bool = False  # in the frame
    widest: float = 1.0  # the largest sd in the frame
    left: int = 0  # transitions of each chain, where the schedule is fixed
    peaks: tuple[Peak, ...] = ()  # where there are modes to join
    broad: Peak | None = None  # a component around those
    kernel: Kernel | None = None
    jumps: Jumps | None = None
    doubts: tuple[str, ...] = ()  # that the draws will not show
    decisions: tuple[Decision, ...] = ()

    def decide(self, stage: str, choice: str, reason: str, **changes: Any) -> "State":
        return replace(self, decisions=(*self.decisions, Decision(stage, choice, reason)), **changes)

    @property
    def transitions(self) -> int:
        """Of each chain, so far."""
        return self.chains.count(TRANSITIONS) // len(self.chains)

    def share(self, total: int) -> int:
        """Each chain's part of `total` transitions."""
        return math.ceil(total / len(self.chains))


Stage = Callable[[State], State]


def run_stages(state: State, stages: Iterable[Stage]) -> State:
    for stage in stages:
        if state.kernel is None:
            state = stage(state)
    return state


def tuning(move: Move, acceptance: float) -> Kernel:
    """The kernel that makes `move`, and steers its step to that acceptance rate."""
    longest = math.inf
    if isinstance(move, Nuts) and move.rotate:
        longest = SETTINGS.learning.most_nuts_step
    elif isinstance(move, Hmc):
        # Past a quarter turn the rotating integrator's steps get no longer.
        longest = min(QUARTER_TURN if move.rotate else math.inf, SETTINGS.learning.most_step_share * move.time)
    return Kernel(move, tune_to=acceptance, max_step=longest)


def meets_walls(window: Window) -> bool:
    """Whether trajectories often leave the support, as they do at a bound written as -inf."""
    return window.mean(DIVERGING) > SETTINGS.learning.wall_share


def widest_sd(y: Array) -> float:
    """Within chains, of whitened (chain, draw, dim)."""
    return float(y.std(axis=1).mean(axis=0).max())
