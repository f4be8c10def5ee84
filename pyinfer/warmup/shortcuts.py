"""The stages that can end `auto`'s warm-up early, with a kernel that needs few gradients or none."""

from pyinfer.engine.point import X
from pyinfer.kernels.loop import ACCEPTANCE, STEP_SIZE
from pyinfer.kernels.move import Hmc, Independence, Kernel, Walk
from pyinfer.target.checks import noise_level
from pyinfer.warmup.fit.laplace import Tails, close_degrees, survey
from pyinfer.warmup.plain import learn_proposal, walk_transitions
from pyinfer.warmup.settings import SETTINGS
from pyinfer.warmup.state import State, run_stages

NOISE, PROPOSALS = SETTINGS.noise, SETTINGS.proposals
_FINDINGS = {
    Tails.NO_ONE_MODE: ("no single Gaussian", "the climbs did not all end at one smooth mode"),
    Tails.LIGHT: ("nearly Gaussian", "all climbs ended at one mode, and its tails are light"),
    Tails.HEAVY: ("heavy tails", "a ray from the mode fell more slowly than a Student t's"),
    Tails.SHELF: ("mass beyond the bulk", "on a ray from the mode, the density stopped falling as it had"),
}


def walk_if_noisy(state: State) -> State:
    """Where finite differences are useless: a random walk's warm-up, then independence proposals and short walks."""
    chains = state.chains
    if chains.target.has_gradient:
        return state
    for chain in chains.members[: NOISE.chains_asked]:
        if (noise := noise_level(chain.evaluator.log_prob, chain.point[X])) <= NOISE.most:
            return state
    state = state.decide("noise", "no finite differences", f"the log density has noise of sd {noise:.1g}")
    state = run_stages(state, learn_proposal(max(state.asked or 0, walk_transitions(chains.dim))))
    walk = state.kernel.main if state.kernel else None
    assert isinstance(walk, Walk)
    leap = Independence(NOISE.degrees)
    trial = chains.advance(state.frame, Kernel(leap, walk, 0.5), NOISE.trial, keep_gradients=False).statistics
    acceptance = trial[..., ACCEPTANCE][trial[..., STEP_SIZE] != walk.step].mean()
    share = max((1 - acceptance) ** 2, SETTINGS.finish.long_share)
    kernel = Kernel(leap, walk._replace(steps=NOISE.walk_steps), share)
    choice = f"independence proposals, and walks for {share:.0%} of draws"
    return state.decide("kernel", choice, f"{acceptance:.0%} of proposals are accepted", kernel=kernel)


def survey_mode(state: State) -> State:
    if state.chains.dim > SETTINGS.climb.up_to:
        return state
    found = survey(state.chains.members[0], state.chains.row(X))
    return state.decide("survey", *_FINDINGS[found.tails], survey=found)


def try_independence(state: State) -> State:
    """The shortest warm-up: the Gaussian at the mode, if proposals from it are mostly accepted."""
    chains, (_, frame, at_center) = state.chains, state.survey
    if frame is None or at_center is None:
        return state
    starts = [chain.point for chain in chains.members]
    for chain in chains.members:
        chain.point = at_center.copy()
    jitter, halvings = SETTINGS.finish.long_jitter, SETTINGS.learning.halvings
    far_reaching = Hmc(PROPOSALS.backup_step, PROPOSALS.backup_time, jitter, rotate=True, halvings=halvings)
    kernel = Kernel(Independence(close_degrees.py_func(chains.dim)), far_reaching, PROPOSALS.backup_share)
    count = max(state.share(PROPOSALS.trial), PROPOSALS.least_trial, state.asked or 0)
    acceptance = chains.advance(frame, kernel, count, keep_gradients=False).mean(ACCEPTANCE)
    reason = f"{acceptance:.0%} were accepted in a trial"
    if acceptance > PROPOSALS.least_acceptance:
        return state.decide("kernel", "independence proposals", reason, frame=frame, kernel=kernel)
    for chain, start in zip(chains.members, starts, strict=True):
        chain.point = start
    return state.decide("kernel", "no independence proposals", f"only {reason}")
