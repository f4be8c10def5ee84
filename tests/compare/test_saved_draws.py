"""Matching saved draws, and weighing them."""

import emcee
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import compare
from compare import load_draws
from pyinfer import InputError
from pyinfer.diagnostics import smallest_ess, summarise
from tests.helpers import Z, autoregressive


def normal(seed, *shape):
    return np.random.default_rng(seed).standard_normal((4, 2000, *shape))


def labelled(values, **coordinates):
    axes = ("chain", "draw", *coordinates)
    return xr.Dataset({"t": (axes, values), "mu": (axes[:2], normal(int(1e3 * abs(values.flat[0]))))}, coordinates)


def verdict(a, b, **options):
    return compare.agreement(a, b, **options).verdict


@pytest.mark.parametrize(
    "labels", [["u", "v"], [2019, 2020], [0.5, 0.25], pd.to_datetime(["2020-01-01", "2021-01-01"])]
)
def test_labels_on_one_side_match_by_position_and_on_both_by_label(labels):
    first, second = (normal(seed, 2) + np.array([0, 10]) for seed in (1, 2))
    ours = labelled(first, group=labels)
    assert verdict(ours, {"t": second, "mu": normal(3)}) == "agree"
    assert verdict(ours, {"t": second + 100, "mu": normal(3)}) == "disagree"
    assert verdict(ours, labelled(second[..., ::-1], group=labels[::-1])) == "agree"
    assert verdict(ours, labelled(second, group=labels[::-1])) == "disagree"


@settings(max_examples=10)
@given(st.permutations(range(3)), st.permutations(range(2)), st.booleans(), st.sampled_from([[0, 1], [7, 9]]))
def test_the_order_of_axes_and_labels_changes_nothing(rows, columns, is_transposed, years):
    means = 10 * np.arange(6).reshape(3, 2)
    ours, theirs = (labelled(normal(s, 3, 2) + means, place=["a", "b, c", "d"], year=years) for s in (1, 2))
    theirs = theirs.isel(place=list(rows), year=list(columns))
    assert verdict(ours, theirs.transpose(..., "year", "place") if is_transposed else theirs) == "agree"


@pytest.mark.parametrize(
    "other",
    [
        lambda: labelled(normal(2, 2), group=["u", "w"]),
        lambda: {"t": normal(2, 3), "mu": normal(3)},
        lambda: {"t": normal(2, 2, 2), "mu": normal(3)},
        lambda: {"t_1": normal(2), "t_2": normal(4), "mu": normal(3)},
        lambda: labelled(normal(2, 2), group=["u", "u"]),
    ],
)
def test_a_variable_that_both_sides_have_is_compared_or_refused(other):
    with pytest.raises(InputError, match=r"\bt\b"):
        verdict(labelled(normal(1, 2), group=["u", "v"]), other())


def test_an_array_of_one_is_a_scalar():
    assert verdict({"t": 5 + normal(1, 1), "mu": normal(2)}, {"t": normal(3), "mu": normal(4)}) == "disagree"


@pytest.mark.parametrize("separator", [",", ", ", " "])
def test_unquoted_matrix_names_are_kept(tmp_path, separator):
    names = ["m[1,1]", "m[1,2]", "s"]
    np.savetxt(tmp_path / "draws.csv", normal(1, 3)[0], delimiter=separator, header=separator.join(names), comments="")
    assert load_draws(tmp_path / "draws.csv").names == names


def nested(seed, count=60_000):
    """Weights, minus the log likelihood, and points, in rising likelihood."""
    points = np.random.default_rng(seed).uniform(-5, 5, (count, 2))
    points = points[np.argsort(-(points**2).sum(axis=1))]
    return np.column_stack([np.exp(-(points**2).sum(axis=1) / 2), (points**2).sum(axis=1) / 2, points])


EXACT = {"x": normal(8), "y": normal(9)}
WEIGHTED = {
    "getdist": lambda rows, path: np.savetxt(path, rows) or path,
    "shuffled": lambda rows, path: np.savetxt(path, np.random.default_rng(0).permutation(rows)) or path,
    "log weights": lambda rows, path: pd.DataFrame({"x": rows[:, 2], "y": rows[:, 3], "logwt": -rows[:, 1] - 900}),
    "dictionary": lambda rows, path: {"x": rows[:, 2], "y": rows[:, 3], "weights": rows[:, 0]},
    "samples": lambda rows, path: np.savez(p := path.with_suffix(".npz"), samples=rows[:, 2:], weights=rows[:, 0]) or p,
}


@pytest.mark.parametrize("form", WEIGHTED)
def test_weighted_rows_that_are_no_chain_lose_none(tmp_path, form):
    (tmp_path / "run.paramnames").write_text("x\ny\n")
    rows = nested(1)
    run = load_draws(WEIGHTED[form](rows, tmp_path / "run.txt"), names=["x", "y"], discard=0.3)
    assert run.draws.shape == (1, len(rows), 2)
    assert 0.6 < smallest_ess(run) / (rows[:, 0].sum() ** 2 / (rows[:, 0] ** 2).sum()) < 1.001
    assert [verdict(run, EXACT), verdict(run, EXACT | {"y": 1.1 * EXACT["y"]})] == ["agree", "disagree"]
    assert np.array_equal(load_draws(run.to_arviz()).weights > 0, run.weights > 0)


def test_errors_from_weights_match_the_spread_over_runs():
    """Each particle is copied, as after resampling, which must not shrink its errors."""
    summaries = []
    for seed in range(200):
        x = 0.5 + 1.3 * np.random.default_rng(seed).normal(size=2000)
        table = {"x": np.repeat(x, 3), "log_weights": np.repeat(((x - 0.5) / 1.3) ** 2 / 2 - x**2 / 2, 3)}
        summaries.append(summarise(load_draws(table)))
    for value, error in ("mean", "mcse_mean"), ("sd", "mcse_sd"), ("quantiles", "mcse_quantiles"):
        spread, stated = (
            np.std([getattr(s, value) for s in summaries], 0),
            np.mean([getattr(s, error) for s in summaries], 0),
        )
        assert (spread < stated * (1 + Z / np.sqrt(400))).all()
        assert (spread > stated / 2).all()


def test_a_reweighted_chain_is_still_a_chain_unless_cobaya_says_otherwise(tmp_path):
    x = autoregressive(1, 0.9, (1, 5000, 1)).ravel()
    np.savetxt(tmp_path / "run.1.txt", np.column_stack([np.exp(0.1 * x), x**2 / 2, x]), header="weight minuslogpost x")
    assert smallest_ess(load_draws(tmp_path / "run")) < 500
    (tmp_path / "run.updated.yaml").write_text("params: {x: !!python/object:os.abort {}}\nsampler:\n  polychord: {}\n")
    assert load_draws(tmp_path / "run").draws.shape == (1, 5000, 1)


def test_one_of_emcees_runs_is_never_picked_in_silence(tmp_path):
    path = tmp_path / "runs.h5"

    def add_run(name, center):
        sampler = emcee.EnsembleSampler(
            8, 1, lambda x: -((x[0] - center) ** 2), backend=emcee.backends.HDFBackend(path, name)
        )
        sampler.run_mcmc(center + np.random.default_rng(1).normal(size=(8, 1)), 20)

    add_run("first", 0), add_run("second", 50)
    with pytest.raises(InputError, match=r"first, second; choose one, as in .*runs.h5:first"):
        load_draws(path)
    assert load_draws(f"{path}:second").draws.min() > 40
    add_run("mcmc", -50)
    assert load_draws(path).draws.max() < -40
    assert "mcmc was read" in load_draws(path).notes[0]


@pytest.mark.parametrize("named_by", ["paramnames", "comment"])
def test_rows_before_montepythons_last_update_are_dropped(tmp_path, named_by):
    def rows(values):
        return "".join(f"2  {x * x / 2:.5f}\t{x:.6e}\t\n" for x in values)

    update = "# After 300 accepted steps: update proposal with max(R-1) = 1.2 and jumping factor = 2.4 \n"
    late, header = normal(1)[0], "#  -LogLkl\tH0\n" * (named_by == "comment")
    (tmp_path / "2020_9__1.txt").write_text(header + rows(late + 9) + update + rows(late - 9) + update + rows(late))
    if named_by == "paramnames":
        (tmp_path / "2020_9_.paramnames").write_text("H0 \t H_0\n")
    assert load_draws(tmp_path / "2020_9__1.txt")["H0"][0] == pytest.approx(np.repeat(late, 2), rel=1e-6)


def test_each_side_has_its_own_burn_in(cli, tmp_path):
    np.save(tmp_path / "a.npy", np.concatenate([normal(1, 2) + 5, normal(2, 2)], axis=1))
    np.save(tmp_path / "b.npy", normal(3, 2))
    status, printed = cli("agree", tmp_path / "a.npy", tmp_path / "b.npy", "--discard", "0.5,0")
    assert (status, "A: the first 50%" in printed, "B: the first" in printed) == (0, True, False)
    assert cli("agree", tmp_path / "a.npy", tmp_path / "b.npy", "--discard", "half")[0] == 2


@pytest.mark.parametrize(
    ("decimals", "expected"), [(5, "agree"), (4, "inconclusive"), (3, "inconclusive"), (1, "inconclusive")]
)
def test_rounded_draws_give_no_false_verdict(decimals, expected):
    def side(seed, shift=0.0):
        return {"t0": 59000.5 + shift + 1e-3 * normal(seed) / 2, "mu": normal(seed + 5)}

    rounded = side(2) | {"t0": np.round(side(2)["t0"], decimals)}
    assert verdict(side(1), rounded) == expected
    assert verdict(side(1, 3.0), rounded) == "disagree"
    assert verdict(side(1, 1e-3), rounded) != "agree"
