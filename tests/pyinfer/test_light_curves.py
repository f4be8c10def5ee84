from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import compare
import pyinfer
from pyinfer import InputError
from pyinfer.diagnostics import summarise
from pyinfer.science.expansion import distance_modulus
from pyinfer.science.lightcurve import LightCurveModel
from pyinfer.science.readers.lightcurves import BLOCKS, JLA_LIGHT_CURVES, read_light_curves
from pyinfer.science.systematics import TOLERANCE, split_systematics
from tests.helpers import Z

JLA = read_light_curves()
ALPHA, BETA = 0.14, 3.1


def jla_table(rows=None):
    return pd.read_csv(JLA_LIGHT_CURVES, sep=r"\s+").rename(columns={"#name": "name"})[:rows]


def fit(data, seed=1):
    return pyinfer.sample(LightCurveModel(data, "flat-lcdm").target, seed=seed, check=False)


def six_blocks(z, seed=0):
    """Of four smooth systematics that each move magnitude, stretch and colour."""
    modes = np.cos(np.outer(np.log(z), [0, 0.7, 1.5, 3])) * np.random.default_rng(seed).normal(size=(3, 1, 4))
    modes *= np.array([0.02, 0.08, 0.008])[:, None, None]
    return {(i, j): modes[i] @ modes[j].T for i, j in BLOCKS}


def save_blocks(folder, blocks):
    for place, block in blocks.items():
        np.savetxt(folder / f"jla_{BLOCKS[place]}_covmatrix.dat", block.ravel(), header=str(len(block)), comments="")


def test_jla_gives_the_papers_slopes():
    run = fit(JLA)
    assert run.problems() == []
    assert run["alpha"].mean() == pytest.approx(0.141, abs=0.008)
    assert run["beta"].mean() == pytest.approx(3.101, abs=0.1)
    # The least chi-square with the same errors, to a third of its error bar.
    assert run["omega_m"].mean() == pytest.approx(0.287, abs=0.018 / 3)
    assert run["delta_M"].mean() == pytest.approx(-0.060, abs=0.012 / 3)


def simulated(seed, count=400):
    """Errors as large as the population's own spread, a population that drifts, and scatter beyond dmb."""
    rng = np.random.default_rng(seed)
    z, host_mass = np.exp(rng.uniform(np.log(0.02), 0, count)), rng.normal(10, 1, count)
    sds = rng.uniform(0.5, 1.5, (count, 3)) * [0.06, 0.6, 0.06]
    errors = sds[:, :, None] * sds[:, None] * np.array([[1, 0.2, 0.4], [0.2, 1, 0.1], [0.4, 0.1, 1]])
    noise = np.einsum("nij,nj->ni", np.linalg.cholesky(errors), rng.normal(size=(count, 3)))
    x1 = rng.normal(size=count) + 0.5 * z - 0.4 * (host_mass >= 10)
    color = 0.03 * rng.normal(size=count) + 0.06 * rng.exponential(size=count) - 0.08 * z - 0.01 * x1
    true = distance_modulus(z, 0.3, 0.7) - 19.05 - 0.06 * (host_mass >= 10) - ALPHA * x1 + BETA * color
    magnitude, x1, color = np.array([true + 0.1 * rng.normal(size=count), x1, color]) + noise.T
    return replace(JLA, z=z, z_helio=z, magnitude=magnitude, x1=x1, color=color, host_mass=host_mass, errors=errors)


def test_noisy_colours_and_stretches_bias_nothing_and_errors_are_honest():
    names, truth, tables = ["alpha", "beta", "omega_m", "sigma_int"], np.array([ALPHA, BETA, 0.3, 0.1]), 60
    summaries = [
        summarise(run.select([run.names.index(n) for n in names]))
        for run in (fit(simulated(s), s) for s in range(tables))
    ]
    pulls = np.array([(summary.quantiles[1] - truth) / summary.sd for summary in summaries])
    assert (np.abs(pulls.mean(axis=0)) < Z / np.sqrt(tables)).all()
    assert pulls.std(axis=0) == pytest.approx(np.ones(4), abs=Z / np.sqrt(2 * tables))
    ignored = fit(replace(simulated(0), errors=0 * simulated(0).errors))
    assert ignored["beta"].mean() < BETA - Z * ignored["beta"].std()


def test_the_density_is_the_stated_model():
    data = replace(simulated(1, 50), blocks={(0, 0): np.full((50, 50), 0.05**2)})
    model, rng = LightCurveModel(data), np.random.default_rng(1)
    errors, modes = split_systematics(data)

    def stated(v):
        loading = np.array([[-v["alpha"], v["beta"]], [1, 0], [0, 1]])
        population = np.outer(v["spread"], v["spread"]) * [[1, v["correlation"]], [v["correlation"], 1]]
        shared = loading @ population @ loading.T + np.diag([v["sigma_int"] ** 2, 0, 0])
        mean = model.trends @ np.column_stack([v["mean_x1"], v["mean_color"]]) @ loading.T
        mean[:, 0] += distance_modulus(data.z, v["omega_m"], 0.7, v["w"]) + v["M"] + modes @ v["systematics"]
        mean[:, 0] += v["delta_M"] * (data.host_mass >= 10)
        offsets = np.column_stack([data.magnitude, data.x1, data.color]) - mean
        total = sum(stats.multivariate_normal.logpdf(o, cov=shared + e) for o, e in zip(offsets, errors, strict=True))
        effects = [v[name] for name in ("M", "alpha", "beta", "delta_M", "sigma_int")]
        total += stats.norm.logpdf(effects, [-20, 0, 0, 0, 0], [5, 1, 10, 1, 1]).sum()
        total += stats.norm.logpdf(np.concatenate([v["mean_x1"], v["mean_color"], v["spread"]]), 0, 2).sum()
        widths = v["omega_m"] * (1 - v["omega_m"]) * (v["w"] + 2) * -v["w"] * (1 - v["correlation"] ** 2)
        return total - v["systematics"] @ v["systematics"] / 2 + np.log(widths * v["sigma_int"] * v["spread"].prod())

    points = pyinfer.sample(model.target, draws=1, seed=rng, check=False).draws[:, 0]
    gaps = [stated(model.target.unpack(p)) - model.target.log_prob(model.target.unconstrain(p)) for p in points]
    assert np.ptp(gaps) < 1e-4
    assert compare.check_gradient(model.target)


@pytest.mark.parametrize("kind", ["six smooth", "six with own errors", "full rank"])
def test_modes_and_own_errors_add_up_to_the_releases_formula(kind):
    data = read_light_curves()
    data = replace(data, **{key: getattr(data, key)[::3] for key in ("z", "magnitude", "x1", "color", "errors")})
    rng, count, blocks = np.random.default_rng(1), data.z.size, six_blocks(data.z)
    if kind == "six with own errors":
        blocks = {(i, j): block + np.diag(0.2 * data.errors[:, i, j]) for (i, j), block in blocks.items()}
    if kind == "full rank":
        blocks = {(0, 0): 0.01 * np.cov(rng.normal(size=(count, count)))}
    errors, modes = split_systematics(replace(data, blocks=blocks))
    v0, va, vb, v0a, v0b, vab = (blocks.get(place, 0 * blocks[0, 0]) for place in BLOCKS)
    a, b, slopes = ALPHA, BETA, np.array([1, ALPHA, -BETA])
    shared = v0 + a**2 * va + b**2 * vb + a * (v0a + v0a.T) - b * (v0b + v0b.T) - a * b * (vab + vab.T)
    stated = shared + np.diag(data.errors @ slopes @ slopes)
    ratios = np.linalg.eigvals(np.linalg.solve(stated, modes @ modes.T + np.diag(errors @ slopes @ slopes))).real
    # The shared part is taken at a first fit's slopes, whose errors of up to a tenth count twice in a variance.
    assert np.abs(ratios - 1).max() < (2 * TOLERANCE if kind == "full rank" else 0.2)
    assert kind == "full rank" or modes.shape[1] <= 4


def test_errors_count_the_same_in_the_blocks_as_in_the_table(tmp_path):
    table = jla_table(240)
    table.to_csv(tmp_path / "with.csv", index=False)
    with_columns = read_light_curves(tmp_path / "with.csv")
    table.drop(columns=["dmb", "dx1", "dcolor", "cov_m_s", "cov_m_c", "cov_s_c"]).to_csv(
        tmp_path / "bare.csv", index=False
    )
    save_blocks(tmp_path, {place: np.diag(with_columns.errors[:, *place]) for place in BLOCKS})
    in_blocks = read_light_curves(tmp_path / "bare.csv", tmp_path)
    assert LightCurveModel(in_blocks).table == pytest.approx(LightCurveModel(with_columns).table, abs=1e-12)
    assert in_blocks.source["caveats"] == []


def test_a_shared_error_in_the_zero_point_widens_m_by_just_that():
    plain, wide = (summarise(fit(replace(JLA, blocks=b))) for b in ({}, {(0, 0): np.full((740, 740), 0.2**2)}))
    assert wide.sd[1] == pytest.approx(np.hypot(plain.sd[1], 0.2), abs=Z * wide.mcse_sd[1])
    assert wide.sd[0] == pytest.approx(plain.sd[0], abs=Z * np.hypot(wide.mcse_sd[0], plain.mcse_sd[0]))


def test_the_terminal_says_what_is_left_out(cli, tmp_path):
    jla_table(200).to_csv(tmp_path / "full.csv", index=False)
    jla_table(200)[["zcmb", "mb", "x1", "color", "3rdvar"]].to_csv(tmp_path / "bare.csv", index=False)
    save_blocks(tmp_path, six_blocks(JLA.z[:200]))

    def printed(table, *options):
        status, text = cli("fit", "jla-lightcurve", "--data", tmp_path / table, *options, "--out", tmp_path / "out")
        assert status == 0, text
        return "leave out systematics" in text, "biases beta low" in text, "v0 block alone" in text

    assert printed("bare.csv") == (True, True, False)
    assert printed("full.csv", "--cov", tmp_path / "jla_v0_covmatrix.dat") == (False, False, True)
    assert printed("full.csv", "--cov", tmp_path) == (False, False, False)
    (tmp_path / "jla_vab_covmatrix.dat").unlink()
    for cov, words in (tmp_path, "0 for vab"), (tmp_path / "jla_vb_covmatrix.dat", "not the v0 block"):
        with pytest.raises(InputError, match=words):
            read_light_curves(tmp_path / "full.csv", cov)


def test_snanas_names_give_the_same_errors(tmp_path):
    table = jla_table().rename(columns={"dmb": "mBERR", "dx1": "x1ERR", "dcolor": "cERR", "cov_s_c": "COV_x1_c"})
    table["x0"] = 10 ** (-0.4 * (table["mb"] - 10.635))
    for name, old in ("COV_x1_x0", "cov_m_s"), ("COV_c_x0", "cov_m_c"):
        table[name] = table.pop(old) * table["x0"] * -0.4 * np.log(10)
    table.to_csv(tmp_path / "fits.csv", index=False)
    assert read_light_curves(tmp_path / "fits.csv").errors == pytest.approx(JLA.errors)


@pytest.mark.parametrize(
    ("change", "words"),
    [({"m_b_corr": 20.0}, "Fit it with `supernovae`"), ({"color": 0.0}, "never varies"), ({"cov_m_c": 0.5}, "row 1 ")],
)
def test_tables_that_would_mislead_are_refused(tmp_path, change, words):
    jla_table().assign(**change).to_csv(tmp_path / "table.csv", index=False)
    with pytest.raises(InputError, match=words):
        read_light_curves(tmp_path / "table.csv")
