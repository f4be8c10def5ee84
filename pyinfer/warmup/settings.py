"""Every tuned number of warm-up, by stage. Lengths are in whitened units, where the posterior's sd is about 1.

They are named tuples so that compiled code can read them too. tests/pyinfer/test_efficiency.py guards any change.
"""

import math
from typing import NamedTuple

QUARTER_TURN = math.pi / 2  # the time in which HMC takes a unit Gaussian to an independent point


class Climb(NamedTuple):
    up_to: int = 40  # dimensions; BFGS keeps a square matrix, and seldom ends at a mode in more
    at_mode: float = 0.01  # the squared distance that may be left
    least_calls: int = 100  # the budget: this many, and more for each dimension, as BFGS learns an axis at a time
    calls_per_dimension: int = 30
    backtracks: int = 20  # each at least halves the step
    least_rise: float = 1e-4  # of what the slope promises: Armijo's usual value
    most_shrinkage: float = 0.1  # in one backtrack, as a parabola through a wild value cannot be trusted
    reach_growth: float = 3.0  # no step is longer than this times the longest so far, so it stays where models work
    sweep_sds: float = 1.5  # curvature is measured across the bulk, and not just at its peak
    spike_factor: float = 3.0  # a drop across it of this many times what the gradients imply shows a narrower peak
    spike_shrinkage: float = 0.3


class Search(NamedTuple):
    up_to: int = 200  # dimensions; each step of a climb costs their square
    starts: int = 150  # 0.98 ** 150 is under 5%, so a basin that covers 2% of the region is found 19 times in 20
    least_thorough: int = 10  # climbs that go nearly to the top; the rest may stop after a step
    thorough_calls: int = 300  # more are thorough until this many calls are spent, and more for each dimension
    thorough_calls_per_dimension: int = 5
    batch: int = 10  # thorough climbs between two looks at the budget
    trusted_drop: float = 10.0  # "nearly the top": this far below it in log density, and more for each dimension
    trusted_drop_per_dimension: float = 2.0
    fractions: tuple[float, ...] = (0.28, 0.59, 0.86)  # of a line to a peak; uneven, so that no period fits them
    shallow: float = 0.5  # in log density; a chain does not notice a valley of less
    most_calls: int = 4000  # with one peak in sight, and more for each dimension
    most_calls_per_dimension: int = 30
    several_peaks_factor: int = 100  # then only being right matters
    most_dead_ends: int = 6  # with no peak yet; a funnel has none
    deep: float = 5.0  # in log density; a valley that parts a high dead end from the peaks, which chains seldom cross
    lines: int = 3  # to the nearest peaks, on which to look for it
    line_points: int = 12
    negligible: float = 10.0  # in log mass by a peak's Gaussian, which is rougher in more dimensions
    negligible_per_dimension: float = 0.5
    family_margin: float = 0.5  # of the peaks' range, on each side
    most_modes: int = 128  # five exchangeable components have 120
    most_peaks: int = 512


class Broad(NamedTuple):
    least_width: float = 2.5  # over the peak's; anything narrower is a tail that the usual kernels reach
    step: float = 1e-3  # for its curvature
    negligible: float = 7.0  # in log mass
    trials: int = 9
    most_error: float = 0.5  # times sqrt(dim), in the log density that it predicts for its own draws


class Modes(NamedTuple):
    watching: int = 320  # transitions over all chains, after warm-up in a mode
    looks: int = 16  # at each chain in that time, to see which basin it is in
    free_crossing: float = 0.15  # of those that find it in another, above which the peaks need no jumps between them
    careful_step: float = 0.35  # of NUTS in a frame that was fitted to few draws, and never tried
    importance_draws: int = 128  # for a mode's weight, which steers jumps and need not be exact
    most_loss: float = 5.0  # in log mass, below that of the peak's Gaussian; so a poor frame cannot lose a mode
    step: float = 0.8  # of HMC in a peak's own Gaussian, which halves it where it must
    settling: int = 30  # transitions with jumps, for each chain to forget the mode that it was put in


class Survey(NamedTuple):
    ray_sds: tuple[float, ...] = (3.5, 5.0, 6.5, 12.0, 24.0)  # from the bulk's edge to where only a broad part has mass
    always_sds: float = 6.5  # beyond this a ray stays within the starts' range, as a model may take for ever out there
    start_reach: float = 2.0  # the least that this range is taken to be
    rays_per_dimension: int = 10  # oblique ones, for what lies between the axes
    most_rays: int = 100  # each costs two to five calls
    negligible_drop: float = 80.0  # a ray ends once the log density has fallen this far
    shelf_slope: float = 0.6  # of the steepest fall so far; a slower one means that more mass lies beyond
    tail_slack: float = 1.0  # by which a tail may exceed the proposal's, with `tail_slack_dimensions` adding one more
    tail_slack_dimensions: int = 20
    massless_drop: float = 15.0  # plus the dimension; a heavy tail that is lower than this does not matter
    same_mode_variance: float = 0.25  # two climbs end at one mode if they are within half an sd on each axis
    same_mode_height: float = 0.1  # and this close in log density


class Proposals(NamedTuple):
    least_degrees: float = 18.0  # few enough for the t to cover a skewed tail
    degrees_per_dimension: float = 3.0  # which keeps its radius near the Gaussian's
    trial: int = 64  # transitions over all chains, which measure the acceptance rate to about 0.04
    least_trial: int = 10  # for each chain, to leave the centre
    least_acceptance: float = 0.8  # below this, HMC gives more ESS a call
    backup_step: float = 0.9  # of a few HMC trajectories, which free a chain from any tail that the t misses
    backup_time: float = 2.0
    backup_share: float = 0.0125


class Noise(NamedTuple):
    most: float = 1e-5  # on a log density; more would swamp finite differences, whose step is 1e-4
    chains_asked: int = 2  # one start could sit on a kink
    degrees: float = 8.0  # of the proposals; a random walk's frame is rough, so they need heavy tails
    trial: int = 256  # transitions of each chain
    walk_steps: int = 10  # to a transition, so that a default run does as much as `mh`


class Approach(NamedTuple):
    most: int = 600  # transitions of each chain
    window: int = 24  # over all chains: short, as the geometry far out says little about the posterior
    least_window: int = 6  # for each chain, so that its step can adapt
    first_step: float = 0.5  # times dim^(-1/4), as HMC's step scales
    least_step: float = 0.2  # likewise; a refitted frame makes a tiny step needless
    most_step: float = 2.0  # leapfrog is unstable beyond it
    first_depth: int = 3  # of trees, which deepen every other window
    most_depth: int = 8
    acceptance: float = 0.65  # low, for speed: accuracy does not matter yet
    unjudged_windows: int = 2  # before these end, a chain that lags may just have started far out
    far_behind: float = 50.0  # in log density, with `far_behind_sds` times sqrt(dim); such a chain would spoil the fit
    far_behind_sds: float = 10.0
    explosive_ratio: float = 10.0  # a start this many times as low as the best, and `explosive_gap` more, sets no scale
    explosive_gap: float = 1e3
    unmoved_shrinkage: float = 4.0  # times the step: what a scale is multiplied by if its coordinate did not move
    opening: float = 8.0  # a scale that grew by more shows that the chains have yet to move freely
    calm_windows: int = 2  # in a row, to end the approach


class Stragglers(NamedTuple):
    negligible: float = 20.0  # in log mass, with more for each dimension, since the estimate of volume is rough
    negligible_per_dimension: float = 4.0
    recent: int = 3  # transitions that say how high a chain now is
    windows_to_catch_up: float = 3.0  # a chain that would need more at its present rate is helped
    settling: int = 24  # transitions alone, to measure its basin
    settling_depth: int = 6
    fresh_starts: int = 4  # for one chain at one time; after that it joins another


class Learning(NamedTuple):
    windows: tuple[int, ...] = (48, 120, 320, 480, 800, 1600)  # transitions, over all chains
    first_bent_window: int = 2  # earlier ones have too few draws for a nonlinear fit
    usual_last_window: int = 3
    dense_rows_per_dimension: int = 2  # a dense fit is exact after dim + 1 rows, and needs some to spare
    least_rows: int = 64  # otherwise
    acceptance: float = 0.8
    first_depth: int = 8  # of NUTS, before a frame has been scored
    depth: int = 10
    gaussian_misfit: float = 0.15  # times sqrt(dim); below it one or two steps cross the posterior
    hard_burden: float = 8.0  # above this, a better frame saves more than further warm-up costs
    still_gaining: float = 0.7  # of the burden before; a smaller gain ends warm-up
    wall_share: float = 0.1  # of trajectories that diverge, above which they are taken to meet a wall
    nuts_time_share: float = 0.25  # of a NUTS trajectory, which runs both ways and past the turn, is what HMC needs
    longest_early_time: float = 4.0  # beyond it the frame is still poor, and NUTS finds the length better
    most_nuts_step: float = 1.0  # rotating NUTS must see a turn coming
    most_step_share: float = 1.5  # of HMC's time; a longer step would never be taken
    jitter: float = 0.3  # of HMC's time, against resonance
    halvings: int = 4  # a sixteenth of the step copes with any stiff tail seen so far


class Metric(NamedTuple):
    always_dense_up_to: int = 40  # dimensions; a dense product then costs less than a cheap gradient
    ever_dense_up_to: int = 600
    dense_misfit: float = 0.5  # for each dimension; more is not mended by a few directions
    dense_after_rank: int = 32  # a low rank that has grown beyond this is no cheaper
    least_rank: int = 8  # it doubles with each window
    most_rank: int = 64
    # A direction is kept if it stretches by more than this; the fewer rows to a dimension, the more is noise.
    least_stretch_early: float = 1.2
    least_stretch_small: float = 1.05
    least_stretch_dense: float = 1.3
    least_stretch_low_rank: float = 1.5
    widest: float = 5.0  # in sds of the draws; any more would be a guess about places not yet seen
    widest_at_walls: float = 1.5  # gradients know nothing of walls
    full_solve_ranks: int = 3  # with at most this many dimensions to a direction, a subspace saves nothing
    rows_per_direction: int = 4
    subspace_iterations: int = 3
    few_rows: int = 40  # may not span every direction, so they get the larger ridge
    ridge_for_few: float = 1e-3
    ridge: float = 1e-9


class Bends(NamedTuple):
    most: int = 6
    rows: int = 500  # for a fit, which can cost more than all the gradients of a compiled density
    rows_if_cheap: int = 280
    cheap_gradient: float = 0.5  # this and the next three are rough microseconds
    kernel_cost_per_dimension: float = 0.002
    cost: float = 0.03  # that a bend adds to each gradient
    cost_per_dimension: float = 0.0015
    worthwhile: float = 0.93  # a bend must leave less than this share of the burden
    candidates: int = 3  # drivers to try, of those that fit worst
    least_misfit_share: float = 0.3  # of the worst, for a candidate
    promise: float = 0.85  # of the goal, which a candidate must be able to reach at best
    funnel_burden: float = 4.0  # above it, the coordinate that tracks the others' widths is tried too
    most_skew: float = 2.0
    long_tail: float = 0.25  # a skew above this marks the logarithm of a scale
    least_pivot: float = 1e-3  # the driver's features must be independent
    deep_funnel: float = 0.5  # the sd of log widths above which means are weighted
    outlier: float = 0.5  # in a log width, beyond which a deviation is clipped
    clipped_gain: float = 1.3  # makes up for that clipping, as does the next in a variance
    clipped_variance_gain: float = 1.7
    noise_factor: float = 3.0  # a term is kept in so far as it explains more than this many times what noise would


class Finish(NamedTuple):
    gaussian_time: float = 1.5  # just short of a quarter turn, so that one step covers it
    gaussian_jitter: float = 0.04
    gaussian_step_gain: float = 1.2  # the last refit has improved the frame
    gaussian_acceptance: float = 0.88
    acceptance: float = 0.95  # high, as a step that suits the bulk is too long for the tails
    measuring: int = 160  # transitions over all chains, to size trajectories in the final frame
    measuring_acceptance: float = 0.9
    tuning: int = 80  # transitions over all chains, to settle the step
    least_tuning: int = 20  # for each chain
    long_factor: int = 3  # a few trajectories are this many times as long, for tails
    long_jitter: float = 0.6
    long_share: float = 0.07
    gaussian_long_share: float = 0.025
    shelf_step: float = 0.7  # of NUTS beside a shelf, mixed with proposals whose tails are heavy enough to land on it
    leap_degrees: float = 1.5
    leap_radius: float = 24.0  # as far as the survey looked
    leap_share: float = 0.3
    wall_degrees: float = 5.0  # of proposals beside a wall, where the frame is rough
    least_wall_acceptance: float = 0.2  # below this they add little to NUTS
    wall_power: int = 3  # NUTS makes the share of draws that this many rejections in a row would have


class Plain(NamedTuple):
    """For `nuts` and `hmc`."""

    least_for_a_metric: int = 40  # transitions; a shorter warm-up keeps the unit metric
    unit_step: float = 0.1
    unit_transitions: int = 300
    approach_divisor: int = 3  # of a given warm-up, the most that the approach may take
    transitions: int = 1000  # over all chains
    least_transitions: int = 250  # for each
    dense_rows_per_dimension: int = 8
    window_shares: tuple[float, ...] = (0.1, 0.2, 0.45)  # the rest tunes the step
    dense_misfit: float = 0.5  # times sqrt(dim); on a curved ridge a dense metric fails in the tails
    dense_gain: float = 30.0  # unless a diagonal one is this much worse
    hmc_jitter: float = 0.4


class RandomWalk(NamedTuple):
    transitions_per_dimension: int = 500  # of each chain, with one dimension added
    most_transitions: int = 20_000
    acceptance: float = 0.234  # best in many dimensions (Roberts, Gelman and Gilks 1997); 0.44 is in one
    acceptance_in_one: float = 0.2
    step: float = 2.38  # over sqrt(dim), by the same paper
    first_window: int = 25
    growth: float = 1.3
    finish_divisor: int = 5  # the last fifth tunes the step alone
    dense_up_to: int = 100
    prior_moves: int = 5  # for each entry of the covariance: the weight of the old frame against new draws


class Settings(NamedTuple):
    climb: Climb = Climb()
    search: Search = Search()
    broad: Broad = Broad()
    modes: Modes = Modes()
    survey: Survey = Survey()
    proposals: Proposals = Proposals()
    noise: Noise = Noise()
    approach: Approach = Approach()
    stragglers: Stragglers = Stragglers()
    learning: Learning = Learning()
    metric: Metric = Metric()
    bends: Bends = Bends()
    finish: Finish = Finish()
    plain: Plain = Plain()
    random_walk: RandomWalk = RandomWalk()


SETTINGS = Settings()
