"""One recipe for each sampler: from its options to its list of stages."""

import math
from collections.abc import Callable
from functools import partial
from numbers import Real

from numpy.typing import ArrayLike

from pyinfer.errors import InputError
from pyinfer.kernels.move import MAX_TREE_DEPTH, Hmc, Nuts
from pyinfer.limits import MAX_SEARCH_EFFORT, MAX_SEARCH_WIDTH, check_count, check_limit
from pyinfer.warmup import learning, plain, shortcuts
from pyinfer.warmup.modes.stages import find_modes, join_modes
from pyinfer.warmup.settings import QUARTER_TURN, SETTINGS
from pyinfer.warmup.state import Stage, State


def auto(search_width: float = 1.0, search_effort: float = 1.0) -> list[Stage]:
    """The two options multiply the width of the region that is searched for modes, and the number of starts."""
    if not (isinstance(search_width, Real) and 0 < search_width <= MAX_SEARCH_WIDTH):
        raise InputError(f"search_width must be above 0 and at most {MAX_SEARCH_WIDTH:,}, not {search_width!r}")
    if not (isinstance(search_effort, Real) and 0 <= search_effort <= MAX_SEARCH_EFFORT):
        raise InputError(f"search_effort must be from 0 to {MAX_SEARCH_EFFORT:,}, not {search_effort!r}")
    in_one_mode: list[Stage] = [
        shortcuts.survey_mode,
        shortcuts.try_independence,
        learning.reach_typical_set,
        learning.learn_frame,
        learning.choose_move,
        learning.freeze_kernel,
    ]
    return [
        shortcuts.walk_if_noisy,
        partial(find_modes, width=search_width, effort=search_effort),
        partial(join_modes, stages=in_one_mode),
        *in_one_mode,
    ]


def nuts(
    metric: str | None = None, target_accept: float = 0.9, step_size: float | None = None, max_depth: int = 10
) -> list[Stage]:
    check_count("max_depth", max_depth, 1)
    check_limit("max_depth", max_depth, MAX_TREE_DEPTH)
    return _hamiltonian(metric, target_accept, step_size, max_depth, lambda state: Nuts(state.step, max_depth))


def hmc(
    metric: str | None = None,
    target_accept: float = 0.85,
    step_size: float | None = None,
    n_leapfrog: int | None = None,
) -> list[Stage]:
    """Unless `n_leapfrog` is set, it integrates for about a quarter turn of the widest direction."""
    if n_leapfrog is not None:
        check_count("n_leapfrog", n_leapfrog, 1)

    def move(state: State) -> Hmc:
        if n_leapfrog is None:
            return Hmc(state.step, state.widest * QUARTER_TURN, SETTINGS.plain.hmc_jitter)
        return Hmc(state.step, math.inf, most_steps=int(n_leapfrog))

    return _hamiltonian(metric, target_accept, step_size, SETTINGS.learning.depth, move)


def mh(proposal_cov: ArrayLike | None = None, target_accept: float | None = None) -> list[Stage]:
    """`proposal_cov` is on unconstrained coordinates."""
    return plain.learn_proposal(None, proposal_cov, None if target_accept is None else _rate(target_accept))


RECIPES: dict[str, Callable[..., list[Stage]]] = {"auto": auto, "nuts": nuts, "hmc": hmc, "mh": mh}


def _hamiltonian(
    metric: str | None, acceptance: float, step: float | None, depth: int, move: Callable[[State], Hmc | Nuts]
) -> list[Stage]:
    if not isinstance(metric, str | None) or metric not in (None, "unit", "diag", "dense"):
        given = repr(metric) if isinstance(metric, str) else f"a {type(metric).__name__}: its values are learnt"
        raise InputError(f'metric must be "unit", "diag" or "dense", not {given}')
    if step is not None and not (isinstance(step, Real) and 0 < step < math.inf):
        raise InputError(f"step_size must be a positive number, not {step!r}")
    return [
        partial(plain.learn_metric, metric=metric, acceptance=_rate(acceptance), max_depth=depth),
        partial(plain.settle_step, make_move=move, acceptance=acceptance, given=step),
    ]


def _rate(value: float) -> float:
    if not (isinstance(value, Real) and 0 < value < 1):
        raise InputError(f"target_accept must lie between 0 and 1, not {value!r}")
    return float(value)
