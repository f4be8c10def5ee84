"""Running a built CmdStan program: NUTS through cmdstanpy, and the density at given points."""

import errno
import json
import logging
import os
import shutil
import subprocess
import time
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from loky import cpu_count

from compare.backends.stan.output import elapsed_seconds, in_target_order, read_stan_csv, sampler_stats
from compare.backends.stan.program import Program
from compare.backends.stan.toolchain import build, describe_program
from compare.workers import WorkFailed
from pyinfer.driver import chain_generators
from pyinfer.errors import InputError, SetupError
from pyinfer.parameters import Array, blocks
from pyinfer.run import Run, Seconds
from pyinfer.target import Target

ALL_DIGITS, USUAL_DIGITS = 18, 8
SOLVERS = ("ode_", "dae", "integrate_", "solve_", "algebra_")


class CmdStanProgram:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.executable, self.compile_seconds = build(program.code)
        self._folder = TemporaryDirectory(prefix="pyinfer-")
        self._data = Path(self._folder.name) / "data.json"
        self._data.write_text(program.data_json)

    @cached_property
    def _info(self) -> dict[str, Any]:
        return describe_program(self.program.code)

    @property
    def uses_solver(self) -> bool:
        """Whether the density comes from an adaptive solver, and so holds only to that solver's tolerance."""
        return not self.program.solver_is_off and any(name.startswith(SOLVERS) for name in self._info["functions"])

    @cached_property
    def _model(self) -> Any:
        import cmdstanpy

        # Its warnings repeat what our health checks say, and its errors come back as exceptions.
        cmdstanpy.utils.get_logger().setLevel(logging.CRITICAL)
        return cmdstanpy.CmdStanModel(exe_file=self.executable)

    def _run(self, *arguments: str) -> tuple[pd.DataFrame | None, str]:
        """The output of one of the program's methods, or else None and its complaint."""
        with TemporaryDirectory() as folder:
            output = Path(folder) / "output.csv"
            command = [str(self.executable), *arguments, "data", f"file={self._data}"]
            command += ["output", f"file={output}", f"sig_figs={ALL_DIGITS}"]
            done = subprocess.run(command, capture_output=True, text=True, errors="replace")
            if done.returncode == 0:
                return read_stan_csv(output), ""
        message = done.stderr.strip() or done.stdout.strip()[-500:]
        if done.returncode < 0 or done.returncode == 127:
            raise SetupError(f"the built Stan program cannot run; see `pyinfer doctor`. {message}")
        return None, message

    @cached_property
    def parameter_names(self) -> list[str]:
        """The scalars of the parameters block, in Stan's order."""
        table, message = self._run("sample", "num_samples=0", "algorithm=fixed_param", "random", "seed=1")
        if table is None:
            raise InputError(f"CmdStan: {message}")
        return [name for name in table.columns if name.split(".")[0] in self._info["parameters"]]

    def log_density(self, points: Array, jacobian: bool = True) -> tuple[Array, Array]:
        """Values and gradients at rows of unconstrained `points`; -inf where Stan rejects one."""
        given = Path(self._folder.name) / "points.json"
        given.write_text(json.dumps({"params_r": points.tolist()}))
        table, message = self._run("log_prob", f"unconstrained_params={given}", f"jacobian={int(jacobian)}")
        if table is not None:
            return table.to_numpy()[:, 0], table.to_numpy()[:, 1:]
        if "Error during log_prob calculation" not in message:
            raise InputError(f"CmdStan: {message}")
        if len(points) == 1:
            return np.array([-np.inf]), np.full(points.shape, np.nan)
        # One rejection fails a whole batch.
        values, gradients = zip(*(self.log_density(point[None], jacobian) for point in points), strict=True)
        return np.concatenate(values), np.concatenate(gradients)

    def sample(
        self,
        target: Target,
        name: str,
        draws: int,
        seed: int,
        count_gradients: bool = False,
        digits: int = ALL_DIGITS,
        starts: Array | None = None,
        **settings: Any,
    ) -> Run:
        """Four chains, by default from the starts that our samplers use with this seed.

        Counting gradients means writing warm-up out, which a timed run should not have to do.
        """
        wall = time.perf_counter()
        points = [target.initial_point(rng) for rng in chain_generators(seed, 4)] if starts is None else starts
        with TemporaryDirectory() as folder:
            try:
                fit = self._model.sample(
                    str(self._data),
                    chains=4,
                    parallel_chains=min(4, cpu_count()),
                    seed=seed % 2**31,
                    inits=[self._initial_values(target, x) for x in points],
                    iter_sampling=draws,
                    save_warmup=count_gradients,
                    output_dir=folder,
                    show_progress=False,
                    refresh=10**6,
                    sig_figs=digits,
                    **settings,
                )
            except RuntimeError as error:
                if shutil.disk_usage(folder).free < 2**16:  # CmdStan has no room even to say so
                    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), folder) from error
                raise WorkFailed(f"CmdStan failed: {str(error).split('Command and output')[0].strip()}") from error
            frames = [read_stan_csv(path) for path in fit.csv_files]
            warmup, sampling = np.sum([elapsed_seconds(Path(path)) for path in fit.csv_files], axis=0)
        names, table = list(frames[0].columns), np.array([frame.to_numpy() for frame in frames])
        evaluations = int(table[..., names.index("n_leapfrog__")].sum()) if count_gradients else None
        table = table[:, -draws:]
        seconds = Seconds(self.compile_seconds, warmup, sampling, time.perf_counter() - wall)
        values, stats = in_target_order(target, names, table), sampler_stats(names, table)
        return Run(name, target.parameters, values, stats, seconds, evaluations, tuning=settings)

    def _initial_values(self, target: Target, x: Array) -> dict[str, Any]:
        values = {}
        for parameter, block in blocks(target.parameters, target.constrain(x)):
            if not parameter.derived:
                # Optional parameters are arrays of one in Stan, and scalars in Python.
                is_array = self._info["parameters"].get(parameter.name, {}).get("dimensions")
                values[parameter.name] = np.atleast_1d(block) if is_array else block
        return values


def lacks_digits(run: Run) -> bool:
    """Whether USUAL_DIGITS would blur a sampled parameter by over a thousandth of its sd."""
    draws = run.draws[..., run.sampled]
    mean, sd = draws.mean(axis=(0, 1)), draws.std(axis=(0, 1))
    is_structural = (sd == 0) & (mean == 1)  # as on a correlation matrix's diagonal
    return bool(((np.abs(mean) > 10.0 ** (USUAL_DIGITS - 4) * sd) & ~is_structural).any())
