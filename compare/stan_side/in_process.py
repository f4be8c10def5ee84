"""A Stan program's own density as a `Target`, through BridgeStan's C interface."""

import json
import re
import threading
import warnings
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from compare.stan_side.program import Program, group_columns
from pyinfer.engine.pointers import (
    Handle,
    RowWriter,
    bridgestan_row_writer,
    constrain_through_stan,
    open_bridge,
    stanli_row_writer,
)
from pyinfer.errors import DensityError, InputError
from pyinfer.parameters import Array
from pyinfer.readers.cells import read_text
from pyinfer.target import Target

_WRITING_ROWS = threading.Lock()  # a stanli model has one working space for it


def explain(error: Exception, where: str, code: str = "") -> InputError:
    """Stan's own message, with what to do about it."""
    message = str(error).strip().replace("'string'", repr(where))
    if "old array syntax" in message or "removed in Stan 2.33" in message:
        message += (
            "\nStan 2.33 removed this syntax. Write `array[N] real x;` for `real x[N];`, or update the whole file "
            "with the stanc of CmdStan 2.32: stanc --auto-format --canonicalize=deprecations model.stan"
        )
    elif "tuple(" in "".join(code.split()) and re.search("STuple|malformed sized|[Tt]uple.*unsupported", message):
        message = (
            "stanli, which gives pyinfer Stan's density in-process, cannot run a program that declares tuples. Declare "
            "their parts as separate variables, or build it with BridgeStan and pass --library model_model.so"
        )
    elif "unsupported" in message.lower() or message.startswith("mir:"):
        message = message.split(" | in: ")[0] + (
            "\nstanli, which gives pyinfer Stan's density in-process, cannot run this program. Build it with "
            "BridgeStan and pass the library: --library model_model.so"
        )
    return InputError(message if where in message else f"{where}: {message}")


def check_syntax(path: Path) -> None:
    """Parse the file as the user wrote it, so that an error names the right file and line."""
    import stanli

    try:
        stanli.stan_to_mir(read_text(path), include_paths=[str(path.absolute().parent)])
    except RuntimeError as error:
        if "Could not find include" not in str(error):  # `read_program` also looks beside the including file
            raise explain(error, str(path)) from error


class StanTarget(Target):
    """Runs on stanli, or on `library` if the user built one with BridgeStan."""

    def __init__(self, program: Program, library: Path | None = None, where: str = "the Stan program") -> None:
        self.program, self.library, self.where = program, library, where
        model = self.model
        if model.param_unc_num() == 0:
            raise InputError(f"{where}: the program has no parameters to sample")
        super().__init__(model.log_density, model.param_unc_num(), grad=True)
        self._log_prob = None  # type: ignore[assignment]
        self.stan_names: list[str] = model.param_names(include_tp=True)
        self.unconstrained_names: list[str] = model.param_unc_names()
        self.parameters, self._order = group_columns(self.stan_names, derived_from=model.param_num())
        self.cost, self.identity = 0.5 + 0.02 * self.dim + 2e-4 * len(program.data_json), program.fingerprint
        self.trusts_gradient = True
        self.is_thread_safe = "STAN_THREADS=true" in model.model_info()

    @cached_property
    def model(self) -> Any:
        """The `bridgestan.StanModel`."""
        import bridgestan
        import stanli

        try:
            if self.library is not None:
                return bridgestan.StanModel(self.library, self.program.data_json, capture_stan_prints=False, warn=False)
            data = json.loads(self.program.data_json)
            return stanli.bridgestan_model(stan_code=self.program.code, data=data, capture_stan_prints=False)
        except (RuntimeError, OSError, AttributeError, ValueError) as error:
            raise explain(error, str(self.library or self.where), self.program.code) from error

    @cached_property
    def _native(self) -> Any:
        """The `stanli.Model`, on which stanli's own samplers run."""
        import stanli

        with warnings.catch_warnings(action="ignore"):
            return stanli.Model(stan_code=self.program.code, data=json.loads(self.program.data_json))

    @cached_property
    def _row_writer(self) -> RowWriter:
        import stanli

        # stanli's own writer sets up no autodiff for its thread. A solver needs that, and takes a user's function.
        is_safe = self.library is None and not self.program.has_functions
        if is_safe and stanli._lib.stanli_wa_n_columns(self._native._m) == self.columns:
            return stanli_row_writer(stanli._lib, self._native._m)
        return bridgestan_row_writer(self.model)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return {key: value for key, value in state.items() if key not in ("model", "_native", "_row_writer")}

    def open(self, on_error: Callable[[DensityError], None]) -> Handle:
        return open_bridge(self.model)

    @property
    def written_columns(self) -> int:
        return self.columns

    def constrain_in_place(self, rows: Array) -> None:
        scratch = np.empty(self.dim), np.empty(self.columns)
        with _WRITING_ROWS:
            constrain_through_stan(self._row_writer, rows.reshape(-1, self.columns), *scratch, self._order)

    def unconstrain(self, theta: Any) -> Array:
        count = self.model.param_num()
        values = np.asarray(theta, dtype=float)
        if values.shape[-1:] != (count,):
            raise InputError(f"a point has {count} constrained values, not shape {values.shape}")
        rows = np.ascontiguousarray(values.reshape(-1, count)[:, np.argsort(self._order[:count])])
        try:
            return np.reshape([self.model.param_unconstrain(row) for row in rows], (*values.shape[:-1], self.dim))
        except RuntimeError as error:
            raise explain(error, self.where) from error

    def initial_point(self, rng: np.random.Generator) -> Array:
        try:
            return super().initial_point(rng)
        except InputError as failure:
            try:  # compiled calls drop Stan's reason for rejecting a point, so ask for it
                self.model.log_density_gradient(rng.uniform(-2, 2, self.dim))
            except RuntimeError as error:
                raise InputError(f"{self.where}: Stan rejects every random start: {error}") from failure
            raise
