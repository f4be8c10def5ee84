"""The `pyinfer` command: options and exit status. The work is in `compare.commands`."""

import errno
import gc
import os
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import click

from compare.commands import Destination
from compare.interruption import supervise
from compare.seeds import DEFAULT_SEED
from pyinfer.errors import PyinferError

PATH = click.Path(path_type=Path)
POSITIVE = click.FloatRange(0, min_open=True)
FULL_DISK = ". Earlier results are intact. Make room for --out, the cache (PYINFER_CACHE) and TMPDIR"
Decorator = Callable[[Any], Any]


def listed(name: str, help: str) -> Decorator:
    def split(context: Any, option: Any, text: str | None) -> list[str]:
        return [item.strip() for item in (text or "").split(",") if item.strip()]

    return click.option(name, metavar="A,B", callback=split, help=help)


def out(default: str | None) -> Decorator:
    def resolve(context: click.Context, option: click.Parameter, path: Path | None) -> Destination | None:
        is_default = context.get_parameter_source("out") is click.core.ParameterSource.DEFAULT
        return None if path is None else Destination(path, keeps_other_problems=is_default)

    help = "Folder for the report and results."
    return click.option("--out", type=PATH, default=default, metavar="DIR", callback=resolve, help=help)


def time_limit(default: float, help: str) -> Decorator:
    return click.option("--time-limit", type=POSITIVE, default=default, metavar="SECONDS", help=help)


def repeats(default: int) -> Decorator:
    return click.option("--repeats", type=click.IntRange(1), default=default, help="Timed runs of each sampler.")


def model_options(command: Any) -> Any:
    cosmologies = click.Choice(["flat-lcdm", "flat-wcdm", "lcdm"], case_sensitive=False)
    for option in (
        click.option("--library", type=PATH, metavar="FILE", help="The Stan program, built with BridgeStan."),
        click.option("--free-h0", is_flag=True, help="Light curves: free H0 under a normal(70, 5) prior."),
        click.option(
            "--cosmology", type=cosmologies, help="Supernovae: flat-lcdm by default; light curves: flat-wcdm."
        ),
        click.option("--cov", type=PATH, metavar="FILE", help="The supernovae's covariance, or JLA's folder of six."),
        click.option("--data", type=PATH, metavar="FILE", help="A table, or a Stan program's JSON data."),
        click.argument("problem"),
    ):
        command = option(command)
    return command


seed = click.option("--seed", type=click.IntRange(0), default=DEFAULT_SEED, help="Fixes every random draw.")
samplers = listed("--samplers", "auto, nuts, hmc, mh, stan-*, peer-* or file.py:name.")
scheduler = click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler's workers.")


def run(module: str, options: dict[str, Any]) -> int:
    context = click.get_current_context()
    return getattr(import_module(f"compare.commands.{module}"), str(context.command.name))(context.obj, **options)


@click.group(context_settings={"show_default": True, "help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="pyinfer-compare", prog_name="pyinfer")
def cli() -> None:
    """Hand-built MCMC samplers, checked and timed against Stan.

    \b
    Problems: gaussian-2d, jla-binned, jla-lightcurve, jla-lightcurve-book, supernovae,
      radon-pooled, radon-unpooled, radon-partial, radon-uranium, radon-uranium-centered.
    Exit status: 0 success or agree, 1 disagree, 2 bad input or set-up, 3 inconclusive.
    """


@cli.command()
@listed("--problems", "Built-in problems; by default the Gaussian, JLA and radon ones.")
@seed
@out("outputs")
def report(**options: Any) -> int:
    """Run the built-in problems on both sides, and write the report."""
    return run("comparing", options)


@cli.command()
@model_options
@click.option("--sampler", default="auto", help="auto, nuts, hmc or mh.")
@click.option("--draws", type=click.IntRange(1), help="Of each of 4 chains; by default, enough for an ESS of 1,000.")
@click.option("--evidence", is_flag=True, help="Also estimate the log evidence, log Z.")
@click.option("--search-width", type=float, metavar="TIMES", help="Widen the region where auto looks for modes.")
@click.option("--search-effort", type=float, metavar="TIMES", help="Multiply its 150 starts; 0 turns the search off.")
@seed
@out("outputs/fit")
def fit(**options: Any) -> int:
    """Fit PROBLEM (a built-in, model.stan or file.py:target) without CmdStan."""
    return run("fitting", options)


@cli.command()
@model_options
@click.option("--density", metavar="FILE.py:NAME", help="Your Python version of the Stan program.")
@samplers
@repeats(3)
@time_limit(120, "For each run of a plug-in; it also sizes the longer runs.")
@seed
@out("outputs/compare")
def compare(**options: Any) -> int:
    """Judge and time samplers against Stan on PROBLEM (a built-in or model.stan)."""
    return run("comparing", options)


@cli.command()
@click.argument("sampler")
@click.option("--kernel", is_flag=True, help="SAMPLER is one transition: (target, x, rng).")
@click.option("--budget", type=POSITIVE, default=1.0, help="Multiplies the density calls, to see smaller errors.")
@click.option("--target", "targets", multiple=True, metavar="FILE.py:NAME", help="Adds a compare.KnownTarget.")
@time_limit(120, "For the whole validation.")
@seed
@out(None)
def validate(**options: Any) -> int:
    """Test SAMPLER (file.py:name, or a built-in) on targets with exact answers."""
    return run("checking", options)


@cli.command()
@click.argument("a")
@click.argument("b")
@listed("--names", "Names for the columns of a bare array.")
@listed("--discard", "Share to drop as burn-in, from both sides or from each: 0.3 for emcee and Cobaya chains, else 0.")
@out(None)
def agree(**options: Any) -> int:
    """Judge the saved draws A against the reference B."""
    return run("checking", options)


@cli.command()
@click.argument("problem")
@click.option("--sampler", default="auto", help="auto, nuts, hmc, mh or file.py:name.")
@click.option("--simulations", type=click.IntRange(20), default=400, help="Data sets to simulate and fit.")
@time_limit(600, "For each batch of 25 simulations.")
@scheduler
@seed
@out(None)
def calibrate(**options: Any) -> int:
    """Check a model and a sampler together, on data simulated from the prior."""
    return run("checking", options)


@cli.command()
@listed("--problems", "Built-ins, or Stan files with their data beside them as NAME.json.")
@click.option("--posteriordb", type=PATH, metavar="DIR", help="Your checkout of stan-dev/posteriordb.")
@listed("--posteriors", "Names in that checkout.")
@samplers
@repeats(5)
@time_limit(120, "For each timed run.")
@scheduler
@seed
@out("outputs/bench")
def bench(**options: Any) -> int:
    """Run problems by samplers by seeds. A rerun into the same folder resumes."""
    return run("comparing", options)


@cli.command()
@click.argument("folder", type=PATH)
def render(folder: Path) -> int:
    """Rebuild the report of a saved FOLDER, without sampling."""
    import_module("compare.report.page").render(folder, import_module("compare.problems").presentation_of)
    print(f"Report: {folder / 'report.html'}")
    return 0


@cli.command()
def doctor() -> int:
    """Explain the Stan set-up."""
    return run("doctor", {})


def invoke(arguments: list[str]) -> int:
    """Run a command line, and return its exit status."""
    try:
        return cli.main(arguments, prog_name="pyinfer", standalone_mode=False, obj=arguments) or 0
    except click.ClickException as error:
        error.show()
    except (PyinferError, OSError) as error:
        is_full = getattr(error, "errno", None) == errno.ENOSPC
        print(f"Error: {error}{FULL_DISK if is_full else ''}", file=sys.stderr)
    except Exception as error:
        if os.environ.get("PYINFER_TRACEBACK"):
            import_module("traceback").print_exc()
        print(f"Unexpected error: {error!r}. Set PYINFER_TRACEBACK=1 to see where.", file=sys.stderr)
    return 2


def main(arguments: list[str] | None = None) -> None:
    for variable in "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS":
        os.environ.setdefault(variable, "1")  # chains take the cores
    for stream in sys.stdout, sys.stderr:
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    gc.set_threshold(200_000)  # the scientific imports make millions of objects, and no garbage
    status = supervise(lambda: invoke(sys.argv[1:] if arguments is None else arguments))
    gc.freeze()  # which spares the interpreter a last pass over them all
    sys.exit(status)
