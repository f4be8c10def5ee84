"""The course of a verdict, with scripted samplers against a scripted reference."""

from dataclasses import replace

import numpy as np
import pytest

from compare.draws.load import load_draws
from compare.judge.settle import ATTEMPTS, Candidate, NoReference, settle
from pyinfer.run import Seconds
from tests.helpers import autoregressive


def normal_run(seed, draws, shift=0.0, correlation=0.0):
    run = load_draws(autoregressive(seed, correlation, (4, draws, 2)) + shift)
    return replace(run, seconds=Seconds(0.0, 0.0, 1e-4 * draws, 0.0))


class Reference:
    exact = None

    def __init__(self, is_sound=True):
        self.levels, self.is_sound = [], is_sound

    def run(self, level):
        self.levels.append(level)
        if not self.is_sound:
            raise NoReference("it diverges")
        return normal_run(100 + level, 20_000 * 2**level)


class Scripted:
    """Its fresh runs are shifted by `shifts` in turn, the last for ever. `calls` lists what it was asked for."""

    def __init__(self, *shifts, correlation=0.0, seconds=60.0):
        self.shifts, self.correlation, self.calls = list(shifts), correlation, []
        self.candidate = Candidate(self.fresh, self.fresh(1000, 0), seconds, extend=self.extend)
        self.calls.clear()

    def fresh(self, draws, attempt):
        self.calls.append("fresh")
        self.shift = self.shifts.pop(0) if len(self.shifts) > 1 else self.shifts[0]
        return normal_run(draws + attempt, draws, self.shift, self.correlation)

    def extend(self, run, more):
        self.calls.append("extend")
        longer = normal_run(more, run.draws.shape[1] + more, self.shift, self.correlation)
        return replace(longer, draws=np.concatenate([run.draws, longer.draws[:, -more:]], axis=1))


def test_a_right_sampler_is_extended_and_never_restarted():
    sampler = Scripted(0.0, correlation=0.7)
    verdict, run = settle(sampler.candidate, Reference())
    assert (verdict.verdict, set(sampler.calls)) == ("agree", {"extend"})
    assert np.array_equal(run.draws[:, :1000], sampler.candidate.pilot.draws)


def test_a_difference_is_confirmed_by_fresh_runs_of_both_sides():
    sampler, reference = Scripted(0.2), Reference()
    assert settle(sampler.candidate, reference)[0].verdict == "disagree"
    assert (sampler.calls, reference.levels) == (["extend", "fresh"], [0, 1])


def test_one_unlucky_run_does_not_convict():
    sampler = Scripted(0.2, 0.0)
    assert settle(sampler.candidate, Reference())[0].verdict == "agree"
    assert sampler.calls[:2] == ["extend", "fresh"]


def test_a_suspicion_is_followed_up_even_past_the_time_limit():
    sampler = Scripted(0.5, seconds=0.1)
    assert settle(sampler.candidate, Reference())[0].verdict == "disagree"
    assert sampler.calls == ["fresh"]


def test_too_few_draws_never_agree():
    sampler = Scripted(0.0, correlation=0.99, seconds=0.1)
    verdict, _ = settle(sampler.candidate, Reference())
    assert (verdict.verdict, sampler.calls) == ("inconclusive", [])
    assert verdict.draws_needed > 1000


def test_a_difference_that_changes_sign_is_never_confirmed():
    sampler = Scripted(*[0.2, -0.2] * ATTEMPTS)
    verdict, _ = settle(sampler.candidate, Reference())
    assert (verdict.verdict, len(sampler.calls)) == ("inconclusive", ATTEMPTS)


@pytest.mark.parametrize(("is_frozen", "expected"), [(False, "inconclusive"), (True, "disagree")])
def test_without_a_sound_reference_only_a_broken_run_gets_a_verdict(is_frozen, expected):
    candidate = Scripted(0.0).candidate
    if is_frozen:
        candidate = replace(candidate, pilot=replace(candidate.pilot, draws=0 * candidate.pilot.draws))
    assert settle(candidate, Reference(is_sound=False))[0].verdict == expected
