import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import compare
from compare.judge.differences import Differences
from pyinfer import InputError
from tests.helpers import autoregressive

A, B = autoregressive(1), autoregressive(2)


def verdict(a, b=B):
    return compare.agreement(a, b).verdict


def test_equal_sides_agree_and_say_what_they_could_have_seen():
    result = compare.assert_agrees(A, B)
    assert 0.03 < result.sensitivity["mean"] < 0.1


def test_two_hundred_draws_are_inconclusive_and_the_advice_settles_it():
    assert verdict(A[:, :50]) == "inconclusive"
    result = compare.agreement(A[:, :200], B[:, :200])
    assert result.verdict == "inconclusive"
    assert verdict(*(autoregressive(seed, shape=(4, result.draws_needed, 3)) for seed in (3, 4))) == "agree"


@pytest.mark.parametrize(
    ("wrong", "words"),
    [
        (A * 1.07, "are rejections stored"),
        (A * 0.93, "% narrow"),
        (A * np.array([0.97, 0.97, 0.6]), "x[3] is narrow"),
        (A + np.array([0, 0.1, 0]), "sd too high"),
        (A @ np.linalg.cholesky([[1, 0.2, 0], [0.2, 1, 0], [0, 0, 1]]).T, "correlation of x[1] and x[2]"),
        (np.random.default_rng(1).uniform(-(3**0.5), 3**0.5, A.shape), "quantile"),
        (np.concatenate([A[:3], np.ones((1, 4000, 3)) / 2]), "chain 4 is frozen"),
    ],
    ids=["wide", "narrow", "one narrow", "shifted", "correlated", "shape", "frozen"],
)
def test_differences_are_found_and_described(wrong, words):
    with pytest.raises(AssertionError, match=r"^disagree") as caught:
        compare.assert_agrees(wrong, B)
    assert words in str(caught.value)


@pytest.mark.parametrize("wrong", [np.repeat(A, 2, axis=1) * 1.07, A * 0.93, A + 0.1, A * np.array([1, 1, 0.6])])
def test_a_pattern_that_many_bugs_leave_gets_no_cause(wrong):
    result = compare.agreement(wrong, B)
    assert (result.verdict, result.hint) == ("disagree", "")


def test_only_agree_is_true():
    assert [bool(compare.agreement(a, B)) for a in (A, A[:, :50], 2 * A)] == [True, False, False]


@settings(max_examples=12)
@given(st.sampled_from([1e-18, 1e-150, 1e18, -1.0]), st.sampled_from([1.0, 1.1]), st.sampled_from([60, 4000]))
def test_the_scale_of_a_parameter_changes_no_verdict(scale, error, draws):
    a, factors = error * A[:, :draws], np.array([1, scale, 1])
    assert verdict(a * factors, B * factors) == verdict(a)


def test_constants_are_compared_by_value():
    def side(draws, constant):
        return {"x": draws[..., 0], "c": np.broadcast_to(constant, draws.shape[:2])}

    assert verdict(side(A, 2.5), side(B, 2.5)) == verdict(side(A, 0.0), side(B, 0.0)) == "agree"
    assert verdict(side(A, 2.5), side(B, 2.6)) == verdict(side(A, 0.0), side(B, B[..., 1])) == "disagree"


def test_counts_and_heavy_tails_raise_no_false_alarm():
    def side(seed):
        rng = np.random.default_rng(seed)
        return {"count": rng.poisson(0.69, (4, 20_000)), "cauchy": rng.standard_cauchy((4, 20_000))}

    result = compare.agreement(side(1), side(2))
    assert result.verdict == "agree"
    assert "Heavy tails, so no sd was compared: cauchy" in result.notes


def test_outliers_on_one_side_are_not_excused_as_heavy_tails():
    spiked = A.copy()
    spiked[:, ::400, 0] *= 40
    assert verdict(spiked) != "agree"


def test_names_are_matched_and_the_rest_listed():
    result = compare.agreement(
        {"b": 5 + A[..., 0], "a": A[..., 1], "own": A[..., 2]}, {"a": B[..., 0], "b": 5 + B[..., 1]}
    )
    assert result.verdict == "agree"
    assert result.notes == ["Only in A, and not compared: own"]
    with pytest.raises(InputError, match="no parameter names match"):
        compare.agreement({"a": A[..., 0]}, {"b": B[..., 0]})


def test_a_diverging_reference_is_no_reference():
    reference = compare.load_draws(B)
    reference.stats["diverging"] = B[..., 0] > 3
    assert verdict(A, reference) == "inconclusive"


@pytest.mark.parametrize("correlation", [-0.8, 0.9])
def test_false_alarms_are_rare(correlation):
    verdicts = [
        verdict(autoregressive(seed, correlation, (4, 4000, 2)), autoregressive(999 + seed, 0, (4, 2000, 2)))
        for seed in range(100)
    ]
    assert verdicts.count("disagree") <= 2  # more has a chance of 0.1% at the stated level


def test_the_strongest_of_many_null_correlations_are_not_taken_for_real():
    assert verdict(*(autoregressive(seed, shape=(4, 2000, 300)) for seed in (1, 2))) == "agree"


def test_holm_steps_down_and_stops():
    differences = Differences.of("mean", ["a", "b", "c"], [2.95, 2.85, 1.0], 1.0, 0.0)
    assert differences.significant(0.01).name.tolist() == ["a", "b"]
    assert len(Differences.of("mean", ["a", "b", "c"], [2.9, 2.85, 2.7], 1.0, 0.0).significant(0.01)) == 0


def test_a_partial_match_cannot_pass_unseen():
    assert verdict({"a": A[..., 0], "B": 4 + A[..., 1]}, {"a": B[..., 0], "b": B[..., 1]}) == "disagree"
    with pytest.raises(InputError, match="unnamed columns"):
        verdict(A[..., :1])
    with pytest.warns(UserWarning, match="Only in A, and not compared: c"):
        compare.assert_agrees({"a": A[..., 0], "c": A[..., 1]}, {"a": B[..., 0]})
