"""A Stan program's own density as a `Target`, through BridgeStan's C interface."""

import json
import re
import threading
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from compare.backends.stan.bridge import (
    RowWriter,
    bridgestan_row_writer,
    constrain_through_stan,
    open_bridge,
    stanli_row_writer,
)
from compare.backends.stan.program import Program, bracketed, group_columns
from pyinfer.engine.pointers import Handle
from pyinfer.errors import DensityError, InputError
from pyinfer.limits import MAX_DIMENSIONS, check_limit
from pyinfer.parameters import Array
from pyinfer.readers.cells import read_text
from pyinfer.target import Target
from pyinfer.target.density import LogDensity
from pyinfer.target.layout import Layout

_WRITING_ROWS = threading.Lock()  # a stanli model has one working space for it


def explain(error: Exception, where: str, program: Program | None = None) -> InputError:
    """Stan's own message, with what to do about it."""
    message = str(error).strip().replace("'string'", repr(where))
    if "old array syntax" in message or "removed in Stan 2.33" in message:
        message += (
            "\nStan 2.33 removed this syntax. Write `array[N] real x;` for `real x[N];`, or update the whole file "
            "with the stanc of CmdStan 2.32: stanc --auto-format --canonicalize=deprecations model.stan"
        )
    elif program and "tuple" in program.code and re.search("STuple|malformed sized|[Tt]uple.*unsupported", message):
        message = (
            "stanli, which gives pyinfer Stan's density in-process, cannot run a program that declares tuples. Declare "
            "their parts as separate variables, or build it with BridgeStan and pass --library model_model.so"
        )
    elif "unsupported" in message.lower() or message.startswith("mir:"):
        message = message.split(" | in: ")[0] + (
            "\nstanli, which gives pyinfer Stan's density in-process, cannot run this program. Build it with "
            "BridgeStan and pass the library: --library model_model.so"
        )
    elif program and not program.data:
        message += "\nNo data were given. If the program has a data block, give its values with --data FILE.json"
    return InputError(message if where in message else f"{where}: {message}")


def check_syntax(path: Path) -> None:
    """Parse the file as the user wrote it, so that an error names the right file and line."""
    import stanli

    try:
        stanli.stan_to_mir(read_text(path), include_paths=[str(path.absolute().parent)])
    except RuntimeError as error:
        if "Could not find include" not in str(error):  # `read_program` also looks beside the including file
            raise explain(error, str(path)) from error


class StanModel:
    """A program loaded in this process: by stanli, or from the `library` that the user built with BridgeStan."""

    def __init__(self, program: Program, library: Path | None, where: str) -> None:
        self.program, self.library, self.where = program, library, where

    def __reduce__(self) -> tuple[Any, ...]:
        return StanModel, (self.program, self.library, self.where)

    @cached_property
    def bridge(self) -> Any:
        """The `bridgestan.StanModel`."""
        import bridgestan
        import stanli

        try:
            if self.library is not None:
                return bridgestan.StanModel(self.library, self.program.data_json, capture_stan_prints=False, warn=False)
            data = json.loads(self.program.data_json)
            return stanli.bridgestan_model(stan_code=self.program.code, data=data, capture_stan_prints=False)
        except (RuntimeError, OSError, AttributeError, ValueError) as error:
            raise explain(error, str(self.library or self.where), self.program) from error

    @cached_property
    def _native(self) -> Any:
        import stanli

        with warnings.catch_warnings(action="ignore"):
            return stanli.Model(stan_code=self.program.code, data=json.loads(self.program.data_json))

    @property
    def has_random_data(self) -> bool:
        """Whether `transformed data` draws random numbers. A library cannot say, so its log densities are compared."""
        import bridgestan
        import stanli

        if self.library is None:
            return bool(stanli._lib.stanli_transformed_data_rng(self._native._m))
        other = bridgestan.StanModel(
            self.library, self.program.data_json, seed=1, capture_stan_prints=False, warn=False
        )
        x = np.full(other.param_unc_num(), 0.1)
        with suppress(RuntimeError):
            return abs(other.log_density(x) - self.bridge.log_density(x)) > 0
        return False

    @cached_property
    def row_writer(self) -> RowWriter:
        import stanli

        # stanli's own writer sets up no autodiff for its thread. A solver needs that, and takes a user's function.
        is_safe = self.library is None and not self.program.has_functions
        if is_safe and stanli._lib.stanli_wa_n_columns(self._native._m) == self.bridge.param_num(include_tp=True):
            return stanli_row_writer(stanli._lib, self._native._m)
        return bridgestan_row_writer(self.bridge)


class StanDensity(LogDensity):
    """On Stan's unconstrained coordinates, with the Jacobian."""

    has_gradient = is_trusted = True

    def __init__(self, model: StanModel) -> None:
        self.model, self.is_thread_safe = model, "STAN_THREADS=true" in model.bridge.model_info()
        self.cost = 0.5 + 0.02 * model.bridge.param_unc_num() + 2e-4 * len(model.program.data_json)
        sampled = dict.fromkeys(name.partition(".")[0] for name in model.bridge.param_names())
        self.no_evidence = model.program.lacks_constants(list(sampled))

    def open(self, dim: int, on_error: Callable[[DensityError], None]) -> Handle:
        return open_bridge(self.model.bridge)

    def explain_rejection(self, x: Array) -> str:
        try:  # compiled calls drop Stan's reason, so ask again
            self.model.bridge.log_density_gradient(x)
        except RuntimeError as error:
            return f"{self.model.where} says: {error}"
        return ""


class StanTransform:
    """Stan's own, which also writes the transformed parameters. `order` puts its columns in C order."""

    def __init__(self, model: StanModel, order: Array) -> None:
        self._model, self._order, self.written_columns = model, order, order.size
        self.coordinates = [bracketed(name) for name in model.bridge.param_unc_names()]
        self.lower, self.upper = (np.full(len(self.coordinates), bound) for bound in (-np.inf, np.inf))

    def constrain_in_place(self, rows: Array) -> None:
        scratch = np.empty(self.lower.size), np.empty(self.written_columns)
        with _WRITING_ROWS:
            constrain_through_stan(
                self._model.row_writer, rows.reshape(-1, self.written_columns), *scratch, self._order
            )

    def unconstrain(self, theta: ArrayLike) -> Array:
        bridge, values = self._model.bridge, np.asarray(theta, dtype=float)
        count = bridge.param_num()
        if values.shape[-1:] != (count,):
            raise InputError(f"a point has {count} constrained values, not shape {values.shape}")
        rows = np.ascontiguousarray(values.reshape(-1, count)[:, np.argsort(self._order[:count])])
        try:
            return np.reshape([bridge.param_unconstrain(row) for row in rows], (*values.shape[:-1], self.lower.size))
        except RuntimeError as error:
            raise explain(error, self._model.where) from error


def stan_target(program: Program, library: Path | None = None, where: str = "the Stan program") -> Target:
    model = StanModel(program, library, where)
    if model.bridge.param_unc_num() == 0:
        raise InputError(f"{where}: the program has no parameters to sample")
    check_limit("parameters", model.bridge.param_unc_num(), MAX_DIMENSIONS)
    if model.has_random_data:
        cause = "`transformed data` draws random numbers, so each run has its own posterior"
        raise InputError(f"{where}: {cause}; pass them as data")
    parameters, order = group_columns(model.bridge.param_names(include_tp=True), derived_from=model.bridge.param_num())
    return Target.of(StanDensity(model), StanTransform(model, order), Layout(parameters), program.fingerprint)


def stan_model_of(target: Target) -> StanModel | None:
    """Set if the target's density is Stan's own."""
    return target.density.model if isinstance(target.density, StanDensity) else None
