"""The judge finds the modes that samplers miss. These run real CmdStan."""

import json

import numpy as np
import pytest

import compare
from compare.judge.settle import NoReference
from compare.reference import Reference
from pyinfer.diagnostics import mcse_of_mean
from tests.helpers import Z

pytestmark = pytest.mark.slow

NARROW_FIFTH = """parameters { vector[5] x; }
model { target += log_mix(0.2, normal_lpdf(x | 1.3, 0.1), normal_lpdf(x | -1, 0.3)); }"""


@pytest.fixture
def program(tmp_path):
    (tmp_path / "model.stan").write_text(NARROW_FIFTH)
    return tmp_path / "model.stan"


def test_the_reference_weighs_the_modes_and_its_errors_cover_that(program):
    run = Reference(compare.stan_problem(program), 1, 60).run(0)
    in_narrow = 1.0 * (run["x[1]"] > 0.5)
    assert run.problems() == []
    assert abs(in_narrow.mean() - 0.2) < Z * mcse_of_mean(in_narrow)


def broad_mode_only(target, *, warmup, draws, rng):
    return rng.normal(-1, 0.3, (draws, 5))


def wrong_weights(target, *, warmup, draws, rng):
    return np.where(rng.random((draws, 1)) < 0.3, rng.normal(1.3, 0.1, (draws, 5)), rng.normal(-1, 0.3, (draws, 5)))


def test_a_sampler_that_misses_or_misweighs_a_mode_disagrees(program):
    samplers = ["auto", broad_mode_only, wrong_weights, "stan-diag"]
    record = compare.against_stan(compare.stan_problem(program), samplers, repeats=1).record
    auto, missing, misweighing, stan = record.runs.values()
    assert [run.verdict for run in (auto, missing, misweighing)] == ["agree", "disagree", "disagree"]
    assert (missing.ess_per_second, "20% of the mass, near x[1] = 1.3" in missing.reason) == (None, True)
    assert stan.verdict == "disagree" or "R-hat" in stan.reason
    assert len(record.reference.modes) == 2


def test_a_mode_that_cannot_be_weighed_leaves_no_reference(tmp_path):
    ramp = "x > 1 ? log_sum_exp(normal_lpdf(x | -1, 0.1), exponential_lpdf(x - 1 | 10)) : normal_lpdf(x | -1, 0.1)"
    (tmp_path / "m.stan").write_text(f"parameters {{ real x; }} model {{ target += {ramp}; }}")
    with pytest.raises(NoReference, match="no smooth peak"):
        Reference(compare.stan_problem(tmp_path / "m.stan"), 1, 60).run(0)


def test_fit_lists_the_modes_and_gives_the_evidence(cli, program, tmp_path):
    status, printed = cli("fit", program, "--evidence", "--out", tmp_path / "out")
    found = json.loads((tmp_path / "out" / "results.json").read_text())["problems"]["model"]["log_evidence"]
    assert (status, "has 2 modes" in printed, "has 2 modes" in (tmp_path / "out" / "report.html").read_text()) == (
        0,
        True,
        True,
    )
    assert abs(found["value"]) < Z * found["error"] < 0.1


@pytest.mark.parametrize(
    ("model", "words"),
    [("x ~ normal(0, 1); y ~ normal(0, 1);", "drop constants"), ("target += normal_lpdf(x | y, 1);", "y is in no")],
)
def test_a_program_that_may_lack_constants_has_no_evidence(cli, tmp_path, model, words):
    (tmp_path / "m.stan").write_text(f"parameters {{ real x; real y; }} model {{ {model} }}")
    status, printed = cli("fit", tmp_path / "m.stan", "--evidence", "--out", tmp_path / "out")
    assert (status, words in printed) == (2, True)
