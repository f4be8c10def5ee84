"""Bugs that real samplers have had, each as one switch in a small sampler that is otherwise correct.

Classes: B is biased, and must get `disagree`; H is unhealthy, and must never get `agree`; E is right but slow, and
must not get `disagree`.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from benchmarks.mutants import hamiltonian, invented, metropolis, populations, trees


class Mutant(NamedTuple):
    kind: str
    sampler: Callable[..., Any]  # takes `bug`, and is correct without it
    bug: Any
    is_kernel: bool = False
    is_small: bool = False

    @property
    def function(self) -> Callable[..., Any]:
        return partial(self.sampler, bug=self.bug)


MUTANTS = {
    "A rejection stores nothing": Mutant("B", metropolis.sampler, "drops rejections"),
    "Multiplicative proposal without its Hastings factor": Mutant("B", metropolis.scaling, "no factor", True),
    "Forward and reverse proposal densities swapped": Mutant("B", metropolis.langevin, "swapped", True),
    "Proposal redrawn until it is in bounds": Mutant("B", metropolis.walk, "redraws", True),
    "Sign lost on the log-uniform threshold": Mutant("B", metropolis.walk, "sign", True),
    "New weight compared with itself": Mutant("B", trees.kernel, trees.SELF_COMPARISON, True),
    "A move to a NaN density is accepted": Mutant("H", metropolis.walk, "accepts nan", True),
    "NaN energy error counts as acceptance in tuning": Mutant("H", hamiltonian.sampler, hamiltonian.NAN_TUNES_UP),
    "Snooker move wrongly scaled": Mutant("B", metropolis.snooker, "half power", True),
    "Dense momentum drawn with the wrong Cholesky triangle": Mutant(
        "B", hamiltonian.sampler, hamiltonian.WRONG_TRIANGLE
    ),
    "First kinetic energy computed from the position": Mutant(
        "B", hamiltonian.kernel, hamiltonian.KINETIC_OF_POSITION, True
    ),
    "Leapfrog moves the position by half a step": Mutant("E", hamiltonian.sampler, hamiltonian.HALF_DRIFT),
    "Position overwritten before the accept step": Mutant("B", hamiltonian.kernel, hamiltonian.OVERWRITES, True),
    "Wrong subtree edge and momentum sum in the U-turn check": Mutant(
        "B", trees.sampler, trees.WRONG_EDGE, False, True
    ),
    "Edge momenta stale between doublings": Mutant("B", trees.deep_sampler, trees.STALE_EDGES, False, True),
    "U-turns between adjacent subtrees missed": Mutant("E", trees.sampler, trees.MISSED_U_TURNS),
    "Tree weights added only on acceptance": Mutant("B", trees.kernel, trees.WEIGHT_ON_ACCEPTANCE, True),
    "The same, but only between doublings": Mutant("B", trees.sampler, trees.TOP_WEIGHT_ON_ACCEPTANCE),
    "Integration restarts from the proposal, not the edge": Mutant("B", trees.kernel, trees.RESTARTS, True),
    "Uniform choice across doublings": Mutant("E", trees.sampler, trees.UNIFORM_CHOICE),
    "Averaged step size never adopted": Mutant("E", trees.sampler, trees.LAST_STEP_KEPT),
    "New metric never installed": Mutant("E", trees.sampler, trees.NO_METRIC),
    "All chains share a seed": Mutant("H", metropolis.sampler, "own seed"),
    "Every stored draw aliases the last": Mutant("H", metropolis.sampler, "aliases"),
    "Log-Jacobian left out": Mutant("B", metropolis.transformed, "no jacobian", True),
    "Starting points returned as draws": Mutant("B", populations.starts_only, ""),
    "Particles moved but never weighted": Mutant("B", populations.particles, "no weights"),
    "Densities compared, not their logarithms": Mutant("B", metropolis.walk, "densities", True),
    "Jumps between modes ignore their heights": Mutant("B", populations.jumper, "ignores heights"),
}
INVENTED = {
    "Adaptation never stops": Mutant("B", invented.adaptive, "adapts for ever"),
    "A move is forced after twelve rejections": Mutant("B", invented.adaptive, "escapes"),
    "The chain restarts every 2,000 steps": Mutant("B", invented.adaptive, "restarts"),
    "Delayed rejection without its correction": Mutant("B", invented.second_try, "no correction", True),
    "Multiple tries with reference points about the old state": Mutant(
        "B", invented.several_tries, "same centre", True
    ),
    "Slice interval centred on the point": Mutant("B", invented.slices, "centred", True),
    "Stale log density within a Gibbs sweep": Mutant("B", invented.by_coordinate, "stale", True),
    "Log ratio floored at -10": Mutant("B", invented.capped, "floor", True),
}
