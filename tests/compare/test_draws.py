import contextlib
import pickle
import uuid

import emcee
import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import compare
from compare import load_draws
from compare.bundle import Bundle
from pyinfer import InputError
from pyinfer.diagnostics import smallest_ess
from tests.helpers import autoregressive

DRAWS = autoregressive(1, shape=(2, 120, 3))
NAMES = ["mu", "theta[1]", "theta[2]"]


def table():
    frame = pd.DataFrame(DRAWS.reshape(-1, 3), columns=NAMES)
    return frame.assign(chain=np.repeat([1, 2], 120), draw=np.tile(range(120), 2))


def stan_csv(chain, warmup=0):
    head = [
        "# stan_version_major = 2",
        "#     num_samples = 120",
        f"#     num_warmup = {warmup}",
        "#     save_warmup = true",
    ]
    rows = [f"-1,0,{a!r},{b!r},{c!r}" for a, b, c in np.vstack([np.ones((warmup, 3)), chain]).tolist()]
    return "\n".join([*head, "lp__,divergent__,mu,theta.1,theta.2", *rows, "#  Elapsed Time: 0.1 seconds"])


def old_netcdf(path):
    """As ArviZ 0.x wrote it: one group at a time, with indices from 0."""
    variables = {"mu": (("chain", "draw"), DRAWS[..., 0]), "theta": (("chain", "draw", "theta_dim_0"), DRAWS[..., 1:])}
    xr.Dataset(variables, {"theta_dim_0": [0, 1]}).to_netcdf(path, group="posterior", engine="h5netcdf")


def stan_files(path):
    for i, chain in enumerate(DRAWS):
        path.with_name(f"{path.name}_{i + 1}.csv").write_text(stan_csv(chain, warmup=7))


WRITERS = {
    "new.nc": lambda path: load_draws(DRAWS, names=NAMES).to_arviz().to_netcdf(path, engine="h5netcdf"),
    "old.nc": old_netcdf,
    "array.npy": lambda path: np.save(path, DRAWS),
    "named.npz": lambda path: np.savez(path, mu=DRAWS[..., 0], theta=DRAWS[..., 1:]),
    "labelled.npz": lambda path: np.savez(path, draws=DRAWS, names=NAMES),
    "plain.csv": lambda path: table().to_csv(path),
    "european.csv": lambda path: (
        table().rename(columns={"chain": "Chain"}).to_csv(path, sep=";", decimal=",", index=False)
    ),
    "sorted.csv": lambda path: table().sort_values("mu").to_csv(path, index=False),
    "stan": stan_files,
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_draws(tmp_path, name):
    WRITERS[name](tmp_path / name)
    run = load_draws(tmp_path / name, names=NAMES)
    assert run.names == NAMES
    assert run.draws == pytest.approx(DRAWS, rel=1e-12)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("draws")
    for name, writer in WRITERS.items():
        writer(folder / name)
    return folder


@settings(max_examples=250)
@given(st.data())
def test_a_damaged_file_gives_no_traceback(saved, data):
    name = data.draw(st.sampled_from([*list(WRITERS)[:-1], "stan_1.csv"]))
    content = (saved / name).read_bytes()
    start = data.draw(st.integers(0, 400) | st.integers(0, len(content)))
    noise = data.draw(st.binary(max_size=3))
    rest = b"" if data.draw(st.booleans()) else noise + content[start + len(noise) :]
    (saved / f"damaged {name}").write_bytes(content[:start] + rest)
    with contextlib.suppress(InputError):
        assert load_draws(saved / f"damaged {name}").draws.ndim == 3


@pytest.fixture(scope="module")
def own_file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundle")
    return folder / Bundle(folder).save_run("problem", "sampler", load_draws(DRAWS, names=NAMES))


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
@settings(max_examples=150)
@given(st.data())
def test_our_own_damaged_draws_are_refused_or_unharmed(own_file, data):
    content = bytearray(own_file.read_bytes())
    content[data.draw(st.sampled_from(np.flatnonzero(content).tolist()))] ^= data.draw(st.integers(1, 255))
    # A new name each time, as HDF5 would serve a file that is still open from its cache.
    (damaged := own_file.with_name(f"{uuid.uuid4()}.nc")).write_bytes(content)
    with contextlib.suppress(InputError):
        assert np.array_equal(load_draws(damaged).draws, DRAWS)


@pytest.mark.parametrize("axes", [(1, 0, 2), (2, 0, 1), (0, 2, 1), (1, 2, 0)])
def test_a_transposed_array_is_refused(axes):
    with pytest.raises(InputError, match="looks transposed"):
        load_draws(DRAWS.transpose(axes))


def test_an_unfinished_stan_run_is_refused(tmp_path):
    (tmp_path / "cut.csv").write_text(stan_csv(DRAWS[0, :60]))
    with pytest.raises(InputError, match="did not finish"):
        load_draws(tmp_path / "cut.csv")


def test_nothing_is_unpickled(tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "sprung").touch, ()

    np.save(tmp_path / "a.npy", np.array([Trap()], dtype=object))
    np.savez(tmp_path / "b.npz", x=np.array([Trap()], dtype=object))
    for name in "c.pkl", "d.npy", "e.nc", "f.csv":
        (tmp_path / name).write_bytes(pickle.dumps(Trap()))
    for path in list(tmp_path.iterdir()):
        with pytest.raises(InputError, match=path.name):
            load_draws(path)
    assert not (tmp_path / "sprung").exists()


def test_an_oversized_file_is_refused_before_it_is_read(tmp_path):
    with h5py.File(tmp_path / "huge.h5", "w") as file:
        file.create_group("mcmc").attrs["iteration"] = 10**7
        file["mcmc"].create_dataset("chain", (10**7, 100, 100), "f8", chunks=(10, 100, 100))
    with pytest.raises(InputError, match="above the limit"):
        load_draws(tmp_path / "huge.h5")


def test_emcee_files_and_samplers(tmp_path):
    backend = emcee.backends.HDFBackend(tmp_path / "chain.h5")
    sampler = emcee.EnsembleSampler(8, 2, lambda x: -0.5 * x @ x, backend=backend)
    sampler.run_mcmc(np.random.default_rng(1).normal(size=(8, 2)), 50)
    for source in sampler, tmp_path / "chain.h5":
        run = load_draws(source)
        assert run.walkers
        assert np.array_equal(run.draws, sampler.get_chain(discard=15).swapaxes(0, 1))


def test_walkers_are_not_independent_chains():
    together = 0.9 * autoregressive(1, shape=(1, 2000, 1)) + 0.44 * autoregressive(2, shape=(32, 2000, 1))
    as_walkers = load_draws(together)
    as_walkers.walkers = True
    assert smallest_ess(as_walkers) < 4000 < 40_000 < smallest_ess(load_draws(together))


@pytest.mark.parametrize("program", ["cobaya", "getdist"])
def test_weights_are_honoured(tmp_path, program):
    rng = np.random.default_rng(1)
    for chain in 1, 2:
        x = 1.5 * rng.normal(size=12_000 + 100 * chain)  # too wide, until it is weighted
        weights = np.exp(-0.5 * x**2 * (1 - 1 / 1.5**2))
        rows = np.column_stack([rng.poisson(3 * weights) if program == "cobaya" else weights, x**2 / 2, x])
        name, header = (
            (f"run.{chain}.txt", "weight minuslogpost H0") if program == "cobaya" else (f"run_{chain}.txt", "")
        )
        np.savetxt(tmp_path / name, rows, header=header)
    (tmp_path / "run.paramnames").write_text("H0*\tH_0\n")
    exact = rng.normal(size=(4, 5000))
    assert [compare.agreement(tmp_path / "run", {"H0": exact * scale}).verdict for scale in (1, 1.5)] == [
        "agree",
        "disagree",
    ]


def test_flattened_walkers_are_recognised():
    walkers = autoregressive(1, 0.95, (16, 1000, 2))
    run = load_draws(walkers.swapaxes(0, 1).reshape(-1, 2))
    assert run.walkers
    assert np.array_equal(run.draws, walkers)
    assert not any(load_draws(autoregressive(1, r, (1, 5000, 2))).walkers for r in (-0.99, 0.0, 0.999))


@pytest.mark.parametrize(
    ("write", "names"),
    [
        (lambda path: np.savetxt(path, DRAWS[0], header="om h w"), ["om", "h", "w"]),
        (lambda path: pd.DataFrame(DRAWS[0]).to_csv(path), ["x[1]", "x[2]", "x[3]"]),
        (lambda path: pd.DataFrame(DRAWS[0]).to_csv(path, index=False), ["x[1]", "x[2]", "x[3]"]),
        (
            lambda path: (
                pd.DataFrame(DRAWS[0], columns=["mu", "theta[0]", "theta[1]"]).assign(lp=-1.5, by="me").to_csv(path)
            ),
            NAMES,
        ),
    ],
)
def test_headers_as_numpy_and_pandas_write_them(tmp_path, write, names):
    write(tmp_path / "draws.txt")
    run = load_draws(tmp_path / "draws.txt")
    assert (run.names, run.draws) == (names, pytest.approx(DRAWS[:1]))


def test_a_parameter_named_weight_is_not_taken_for_weights(tmp_path):
    frame = pd.DataFrame({"weight": 70 + DRAWS[0, :, 0], "height": DRAWS[0, :, 1]})
    with pytest.raises(InputError, match="is `weight` a parameter"):
        load_draws(frame)
    assert "weighed the draws" in load_draws(frame.rename(columns={"weight": "weights"})).notes[0]
