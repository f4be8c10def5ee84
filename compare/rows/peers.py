"""Other people's samplers, each on its defaults and on the same in-process density."""

import json
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache, partial
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

from compare.backends.stan.in_process import StanModel, stan_model_of, stan_target
from compare.backends.stan.output import ARVIZ_NAMES, in_target_order, sampler_stats
from compare.problem import Problem
from compare.rows.guard import guarded
from pyinfer.driver import chain_generators
from pyinfer.errors import InputError, SetupError
from pyinfer.parameters import Array
from pyinfer.run import Run, Seconds
from pyinfer.target import Target
from pyinfer.target.evaluator import Evaluator


@dataclass
class _Output:
    """`values` are Stan's columns if `stan_names` is set, and otherwise the peer's target's."""

    values: Array
    seconds: float
    stan_names: list[str] | None = None
    warmup_share: float = 0.0  # of the gradients; zero if unknown
    evaluations: int | None = None
    stats: dict[str, Array] = field(default_factory=dict)


@contextmanager
def _stopwatch() -> Iterator[Callable[[], float]]:
    """The lesser of wall and CPU time, so that a peer is not charged for waiting on its own threads."""
    wall, cpu = time.perf_counter(), time.process_time()
    yield lambda: min(time.perf_counter() - wall, time.process_time() - cpu)


def _stan_model(target: Target) -> StanModel:
    if (model := stan_model_of(target)) is None:
        raise InputError("this peer needs a Stan program")
    return model


def _stan_nuts(metric: str, target: Target, draws: int, seed: int, count_gradients: bool) -> _Output:
    import stanli

    program = _stan_model(target).program
    model = stanli.Model(stan_code=program.code, data=json.loads(program.data_json), seed=seed)
    starts = [target.initial_point(rng) for rng in chain_generators(seed, 4)]
    run = partial(model.sample, seed=seed, inits=starts, metric=metric, parallel_chains=1, refresh=0)
    with _stopwatch() as elapsed:
        fit = run(samples=draws)
        output = _Output(fit.draws(), elapsed(), fit.names, stats=sampler_stats(list(ARVIZ_NAMES), fit.sampler_stats))
    if count_gradients:
        warmup = sampler_stats(list(ARVIZ_NAMES), run(samples=1, save_warmup=True).sampler_stats)["n_steps"][
            :, :-1
        ].sum()
        output.evaluations = int(warmup + output.stats["n_steps"].sum())
        output.warmup_share = warmup / output.evaluations
    return output


def _nutpie_model(target: Target) -> Any:
    import nutpie
    from nutpie.compile_stan import CompiledStanModel
    from nutpie.compiled_pyfunc import from_pyfunc

    if stan := stan_model_of(target):
        library = nutpie._lib.StanLibrary(stan.bridge.lib_path)
        data = json.loads(stan.bridge.data)  # not as keywords of `with_data`, which has a `seed` of its own
        bare = CompiledStanModel(
            code=stan.program.code, library=library, dims=None, _coords=None, model=None, data=data
        )
        return bare.with_data()
    density, _ = target.python_functions()
    return from_pyfunc(
        target.dim,
        lambda: density,
        lambda *_: lambda x: {"x": x},
        [np.dtype(float)],
        [(target.dim,)],
        ["x"],
        make_initial_point_fn=lambda seed: target.initial_point(np.random.default_rng(seed)),
    )


def _nutpie(low_rank: bool, target: Target, draws: int, seed: int, count_gradients: bool) -> _Output:
    import nutpie
    import pyarrow

    model = _nutpie_model(target)
    options = {"low_rank_modified_mass_matrix": low_rank, "return_raw_trace": True, "progress_bar": False}
    with _stopwatch() as elapsed:
        trace = nutpie.sample(model, draws=draws, chains=4, cores=1, seed=seed, **options)
        seconds = elapsed()
    values, stats = ([pyarrow.record_batch(batch) for batch in part] for part in trace.get_arrow_trace())

    def column(batch: Any, name: str) -> Array:
        cells = batch[name].flatten() if pyarrow.types.is_nested(batch[name].type) else batch[name]
        return cells.to_numpy(zero_copy_only=False).reshape(batch.num_rows, -1)

    steps, diverging = (np.array([column(batch, name)[:, 0] for batch in stats]) for name in ("n_steps", "diverging"))
    if stan_model_of(target):  # nutpie, like us, keeps each variable in C order
        table = np.array([np.hstack([column(b, p.name) for p in target.parameters])[-draws:] for b in values])
    else:
        table = target.constrain([column(batch, "x")[-draws:] for batch in values])
    share = steps[:, :-draws].sum() / steps.sum()
    return _Output(table, seconds, None, share, int(steps.sum()), {"diverging": diverging[:, -draws:]})


def _walnutpie(target: Target, draws: int, seed: int, count_gradients: bool) -> _Output:
    import walnutpie

    # It runs one thread a chain, under a controller in this thread, whose time it is not charged for.
    before = time.process_time() - time.thread_time()
    chains = walnutpie.walnuts_stan(
        _stan_model(target).bridge, seed=seed, min_sampling_iter=draws, max_sampling_iter=draws
    )
    seconds = time.process_time() - time.thread_time() - before
    return _Output(np.array([chain.data for chain in chains]), seconds, chains[0].raw_parameters)


def _emcee(target: Target, draws: int, seed: int, count_gradients: bool) -> _Output:
    """As its manual advises: a small ball at the optimum, then a burn-in that is thrown away."""
    import emcee
    from scipy.optimize import minimize

    rng, walkers, burn_in = np.random.default_rng(seed), max(32, 2 * target.dim + 2), 1000
    function = Evaluator(target).log_prob if stan_model_of(target) else target.python_functions()[1]
    sampler = emcee.EnsembleSampler(walkers, target.dim, lambda x: max(-np.inf, function(x)))
    sampler.random_state = np.random.RandomState(seed).get_state()
    with _stopwatch() as elapsed, np.errstate(all="ignore"):
        best = minimize(lambda x: -function(x), target.initial_point(rng), method="L-BFGS-B")
        state = sampler.run_mcmc(best.x + 1e-3 * rng.standard_normal((walkers, target.dim)), burn_in, store=False)
        sampler.run_mcmc(state, draws, skip_initial_state_check=True)
        values = target.constrain(sampler.get_chain().swapaxes(0, 1))
        evaluations = best.nfev + walkers * (burn_in + draws + 1)
        return _Output(values, elapsed(), None, 1 - walkers * draws / evaluations, evaluations)


class Peer(NamedTuple):
    package: str
    run: Callable[..., _Output]
    draws: int = 1000
    takes_python: bool = False
    has_walkers: bool = False


PEERS = {
    "peer-stan-diag": Peer("stanli", partial(_stan_nuts, "diag_e")),
    "peer-stan-dense": Peer("stanli", partial(_stan_nuts, "dense_e")),
    "peer-nutpie-diag": Peer("nutpie", partial(_nutpie, False), takes_python=True),
    "peer-nutpie-low-rank": Peer("nutpie", partial(_nutpie, True), takes_python=True),
    "peer-walnutpie": Peer("walnutpie", _walnutpie),
    "peer-emcee": Peer("emcee", _emcee, 4000, takes_python=True, has_walkers=True),
}


def installed() -> list[str]:
    return [name for name, peer in PEERS.items() if find_spec(peer.package)]


def require(name: str) -> None:
    if name not in installed():
        raise SetupError(f"{name} needs {PEERS[name].package}: install pyinfer with its extra, as `.[peers]`")


@lru_cache(maxsize=4)
def peer_target(problem: Problem) -> Target:
    """Stan's density, in its fastest form; or the Python one, if the problem has no Stan program."""
    if stan_model_of(problem.target) or not problem.programs:
        return problem.target
    return stan_target(problem.programs.get("fast", problem.programs["plain"]), problem.library, problem.name)


def run_peer(name: str, problem: Problem, draws: int | None, seed: int, count_gradients: bool) -> Run:
    wall = time.perf_counter()
    peer, target = PEERS[name], peer_target(problem)
    if not (peer.takes_python or stan_model_of(target)):
        raise InputError(f"{name} needs a Stan program")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        output = guarded(lambda: peer.run(target, draws or peer.draws, seed, count_gradients))
    values = output.values
    if output.stan_names is not None:
        values = in_target_order(problem.target, output.stan_names, values)
    elif target is not problem.target:
        values = in_target_order(problem.target, target.names, values)
    split = output.warmup_share * output.seconds, (1 - output.warmup_share) * output.seconds
    seconds = Seconds(0.0, *split, time.perf_counter() - wall)
    stats = {key: value for key, value in output.stats.items() if key != "lp"}
    return Run(name, problem.target.parameters, values, stats, seconds, output.evaluations, walkers=peer.has_walkers)
