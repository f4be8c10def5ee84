import json
import resource
import shutil
import signal
import time
import warnings

import numpy as np
import psutil
import pytest
import xarray as xr
from playwright.sync_api import sync_playwright

import compare
import pyinfer
from compare.bundle import Bundle
from compare.cli import invoke
from compare.problems.supernovae import presentation
from compare.problems.supernovae.presentation import goodness_of_fit
from pyinfer import InputError
from tests.helpers import all_ended, autoregressive, chromium, start, wait_for

NASTY = ["<script>alert(1)</script>", "$x^{$", "=1+1", "[bold]a/b"]


def strict(text):
    return json.loads(text, parse_constant=lambda word: pytest.fail(f"{word} is not JSON"))


def snapshot(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".lock")
    return {path.relative_to(folder): path.read_bytes() for path in files if "unfinished" not in path.parts}


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rapport d'été")
    assert invoke(["report", "--out", str(folder)]) == 0
    return folder


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fit")
    assert invoke(["fit", "gaussian-2d", "--out", str(folder)]) == 0
    return folder


@pytest.fixture
def earlier(fitted, tmp_path):
    return shutil.copytree(fitted, tmp_path / "out")


@pytest.mark.slow
def test_the_main_job(report):
    results = strict((report / "results.json").read_text())
    assert [gate["passed"] for gate in results["gates"]] == [True] * 4
    assert len(results["problems"]) == 8
    for name, problem in results["problems"].items():
        assert all(check["passed"] for check in problem["density_checks"].values())
        ours = ["auto", "nuts"] + ["hmc", "mh"] * (problem["dimensions"] == 2)
        assert problem["demonstration"] == (name == "radon-uranium-centered")
        assert problem["demonstration"] or [problem["runs"][sampler]["verdict"] for sampler in ours] == ["agree"] * len(
            ours
        )
        for run in problem["runs"].values():
            assert {"compile", "warmup", "sampling"} <= set(run["seconds"])
            saved = compare.load_draws(report / run["draws_file"])
            assert saved.draws[..., 0].mean() == pytest.approx(run["summary"][saved.names[0]]["mean"])
    assert {run["verdict"] for run in results["problems"]["jla-binned"]["runs"].values()} == {"agree"}


@pytest.mark.slow
def test_render_rebuilds_the_same_report(report, cli, tmp_path):
    before = snapshot(report)
    (report / "report.html").unlink()
    shutil.rmtree(report / "figures")
    assert cli("render", report)[0] == 0
    assert snapshot(report) == before


def open_page(path):
    """The page's text, after checking that it is quiet, self-contained, and fits a phone."""
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium()).new_page(viewport={"width": 360, "height": 700})
        trouble = []
        for event in "console", "pageerror", "dialog":
            page.on(event, lambda what: trouble.append(what))
        page.on(
            "request", lambda request: request.url.startswith(("data:", path.as_uri())) or trouble.append(request.url)
        )
        page.goto(path.as_uri())
        assert trouble == []
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0 && image.alt)")
        assert page.locator("script").count() == 0
        return page.inner_text("body")


@pytest.mark.slow
def test_the_report_in_a_browser(report):
    text = open_page(report / "report.html")
    assert text.index("Verdicts on 7 problems") < text.index("Forward model") < text.index("To reproduce")
    for words in "Hubble tension", "Pareto k", "PSIS-LOO", "BFMI", "3.10 in the JLA paper", "SHA-256", "Seed 1":
        assert words in text


def test_users_names_stay_text(cli, tmp_path):
    rng = np.random.default_rng(1)
    rows = [f"{name},{i % 2},{rng.normal():.3f}" for name in NASTY for i in range(12)]
    data = tmp_path / "<b>$home$ =.csv"
    data.write_text("\n".join(["county,basement,log_radon", *rows]))
    status, printed = cli("fit", "radon-unpooled", "--data", data, "--out", tmp_path / "out")
    text = open_page(tmp_path / "out" / "report.html")
    assert status == 0
    assert all(name in text and name in printed for name in [*NASTY, data.name])


def test_odd_parameter_names_survive_saving(cli, tmp_path):
    (tmp_path / "model.py").write_text(f"import pyinfer\ntarget = pyinfer.Target(lambda x: -x @ x, names={NASTY!r})")
    assert cli("fit", f"{tmp_path / 'model.py'}:target", "--out", tmp_path / "out")[0] == 0
    assert compare.load_draws(next((tmp_path / "out").rglob("*.nc"))).names == NASTY


def test_arviz_opens_the_saved_draws(tmp_path):
    run = pyinfer.sample(compare.load_problem("radon-uranium").target, "nuts", draws=50, seed=1, check=False)
    path = tmp_path / Bundle(tmp_path).save_run("radon", "nuts", run)
    assert xr.open_datatree(path, engine="h5netcdf").identical(run.to_arviz())
    with warnings.catch_warnings(action="ignore"):
        import arviz

        opened = arviz.from_netcdf(path)
    assert np.array_equal(opened.posterior["a"].sel(a_dim_0="Wilkin"), run["a[Wilkin]"])
    assert opened.sample_stats["diverging"].dtype == bool


def test_results_display_in_a_notebook():
    run = pyinfer.sample(pyinfer.Target(lambda x: -x @ x, names=NASTY), seed=1)
    for html in (
        run._repr_html_(),
        compare.agreement(run, dict.fromkeys(NASTY[:1], run.draws[..., 0] * 2))._repr_html_(),
    ):
        assert "&lt;script&gt;" in html
        assert "<script>" not in html


def test_out_keeps_the_users_other_files(cli, earlier):
    mine = [earlier / "notes.txt", earlier / "figures" / "mine.png", earlier / "draws" / "mine.nc"]
    for path in mine:
        path.write_text("mine")
    kept = shutil.copy(earlier / "figures" / "gaussian-2d-corner.png", earlier / "figures" / "for the paper.png")
    assert cli("fit", "radon-pooled", "--out", earlier)[0] == 0
    assert all(path.exists() for path in [*mine, kept])
    assert not list(earlier.rglob("gaussian-2d*"))
    assert not (earlier / "unfinished").exists()


@pytest.mark.parametrize("name", ["results.json", "report.html"])
def test_out_never_replaces_a_file_that_is_not_ours(cli, tmp_path, name):
    (tmp_path / name).write_text('{"mine": 1}')
    status, printed = cli("fit", "gaussian-2d", "--out", tmp_path)
    assert (status, name in printed, (tmp_path / name).read_text()) == (2, True, '{"mine": 1}')


def test_two_runs_cannot_share_a_folder(tmp_path):
    first = Bundle(tmp_path)
    with pytest.raises(InputError, match="another pyinfer"):
        Bundle(first.folder)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda text: text[:100], "results.json is damaged"),
        (lambda text: text.replace('"format": 1', '"format": 2'), "has format 2"),
        (lambda text: text.replace('"summary"', '"other"'), "results.json is damaged"),
        (lambda text: text.replace("auto.nc", "gone.nc"), "gone.nc"),
    ],
)
def test_a_damaged_or_newer_bundle_is_refused_by_name(cli, earlier, change, words):
    (earlier / "results.json").write_text(change((earlier / "results.json").read_text()))
    status, printed = cli("render", earlier)
    assert (status, words in printed) == (2, True), printed


@pytest.mark.slow
@pytest.mark.parametrize("too_large", ["*.nc", "report.html"])
def test_a_full_disk_leaves_the_earlier_bundle_whole(earlier, cli, tmp_path, too_large):
    cli("fit", "jla-binned", "--draws", 500, "--out", tmp_path / "roomy")
    limit = next((tmp_path / "roomy").rglob(too_large)).stat().st_size - 2000
    before = snapshot(earlier)
    process = start(
        "fit",
        "jla-binned",
        "--draws",
        500,
        "--out",
        earlier,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
    )
    printed = process.communicate()[0]
    assert (process.returncode, "Traceback" in printed) == (2, False), printed
    assert snapshot(earlier) == before


@pytest.mark.slow
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_stopping_keeps_the_earlier_bundle_and_the_finished_work(report, earlier, cli, how):
    before = snapshot(earlier)
    process = start("report", "--problems", "gaussian-2d,radon-partial", "--out", earlier)
    wait_for((earlier / "unfinished" / "results.json").exists)
    children = wait_for(
        lambda: [c for c in psutil.Process(process.pid).children(recursive=True) if c.create_time() < time.time() - 0.3]
    )
    process.send_signal(how)
    printed = process.communicate(timeout=20)[0]
    assert "Traceback" not in printed
    assert how == signal.SIGKILL or f"kept in {earlier / 'unfinished'}" in printed
    assert how == signal.SIGKILL or (process.returncode, wait_for(lambda: all_ended(children), 1)) == (130, True)
    assert snapshot(earlier) == before
    assert list(strict((earlier / "unfinished" / "results.json").read_text())["problems"]) == ["gaussian-2d"]
    assert cli("render", earlier / "unfinished")[0] == 0


def test_exit_statuses_of_agree(cli, tmp_path):
    for name, draws in {
        "a": autoregressive(1),
        "b": autoregressive(2),
        "wide": 2 * autoregressive(1),
        "few": autoregressive(1)[:, :50],
    }.items():
        np.save(tmp_path / f"{name}.npy", draws)
    statuses = [
        cli("agree", tmp_path / f"{name}.npy", tmp_path / "b.npy", "--out", tmp_path / "out")[0]
        for name in ("a", "wide", "gone", "few")
    ]
    assert statuses == [0, 1, 2, 3]


def test_a_fit_that_has_not_converged_says_so(cli, tmp_path):
    status, printed = cli("fit", "radon-uranium-centered", "--sampler", "mh", "--draws", 500, "--out", tmp_path)
    assert (status, "Not converged" in printed) == (3, True)


@pytest.mark.parametrize(
    "arguments",
    [
        ["fit", "no-such-problem"],
        ["fit", "radon-pooled", "--cov", "x"],
        ["fit", "supernovae", "--data", "missing.txt"],
        ["fit", "jla-binned", "--sampler", "gibbs"],
        ["compare", "jla-binned", "--samplers", "gibbs"],
        ["report", "--seed", "-1"],
        ["bench", "--posteriors", "a"],
        ["calibrate", "jla-lightcurve"],
    ],
)
def test_bad_input_is_status_two(cli, tmp_path, arguments):
    status, printed = cli(*arguments, "--out", tmp_path)
    assert (status, "Error" in printed) == (2, True)


def test_rows_without_weight_do_not_set_the_hubble_diagrams_axes(monkeypatch):
    z, errors = np.linspace(0.1, 1, 20), np.where(np.arange(20) % 7, 0.15, 450.0)
    hubble = {"z": z, "magnitude": 40 + z, "residual": 0 * z, "error": errors, "is_modulus": True}
    monkeypatch.setattr(presentation, "finish", lambda figure, name, caption: (figure, caption))
    figure, caption = presentation.hubble_diagram("des", hubble | {"grid": z, "median": 40 + z, "curves": [40 + z]})
    assert max(np.ptp(axis.get_ylim()) for axis in figure.axes) < 2
    assert "3 rows" in caption


def test_a_fit_that_is_far_off_says_so():
    assert "do not use this fit" in goodness_of_fit({"chi_square": 2015, "degrees_of_freedom": 1588})
    assert "far off" not in goodness_of_fit({"chi_square": 1403, "degrees_of_freedom": 1588})
