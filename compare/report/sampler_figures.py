"""Figures that any posterior can have."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from compare.judge.efficiency import is_opponent
from compare.report.canvas import Picture, finish, log_axis, panels
from compare.report.style import COLORS, digits, label
from compare.results import ProblemRecord, VerdictRecord
from pyinfer.diagnostics import autocorrelation
from pyinfer.run import Run

Colors = Mapping[str, str]
Runs = Mapping[str, Run]
MOST_DRAWS = 40_000


def _legend(colors: Colors, names: list[str]) -> list[Any]:
    from matplotlib.lines import Line2D

    return [Line2D([], [], color=colors[name], label=name[-40:], linewidth=2) for name in names]


def speeds(problems: Mapping[str, ProblemRecord], colors: Colors) -> Picture | None:
    timed = {name: {s: run for s, run in p.runs.items() if run.ess_per_second} for name, p in problems.items()}
    timed = {name: runs for name, runs in timed.items() if runs}
    if not timed:
        return None
    columns = min(2, len(timed))
    rows, tallest = -(-len(timed) // columns), max(map(len, timed.values()))
    figure, axes = panels(rows, columns, 5.5 + 3.5 * (columns - 1), rows * (0.7 + 0.19 * tallest) + 0.3)
    for axis in axes.flat[len(timed) :]:
        axis.set_visible(False)
    for axis, (name, runs) in zip(axes.flat, timed.items(), strict=False):
        values = np.array([run.ess_per_second for run in runs.values()])
        for place, (sampler, run) in enumerate(runs.items()):
            is_ranked = run.verdict == "agree" or (is_opponent(sampler) and run.verdict != "disagree")
            low, high = run.ranges["ess_per_second"] or (values[place],) * 2
            axis.plot([max(low, values.min() / 3), high], [place] * 2, color=colors[sampler])
            axis.plot(values[place], place, "o", color=colors[sampler], markerfacecolor=None if is_ranked else "white")
            axis.annotate(
                digits(values[place]), (high, place), (6, 0), textcoords="offset points", va="center", fontsize=8
            )
        axis.set(xscale="log", xlim=(values.min() / 3, values.max() * 12), ylim=(len(runs) - 0.4, -0.6), title=name)
        axis.set_yticks(range(len(runs)), [sampler[-24:] for sampler in runs])
        axis.locator_params(axis="x", numticks=4)
        axis.minorticks_off()
        log_axis(axis.xaxis)
    figure.supxlabel("Effective draws per second, warm-up included", fontsize=9)
    return finish(figure, "speed", "Medians, with the range over seeds. A hollow point is not ranked.")


def corner(stem: str, runs: Runs, names: list[str], units: Mapping[str, str], colors: Colors) -> Picture:
    from scipy.ndimage import gaussian_filter

    size = len(names)
    figure, axes = panels(size, size, 2.6 + 1.3 * size, 1.8 + 1.3 * size)
    samples = {
        sampler: np.array([run[name][:, :: max(1, run[name].size // MOST_DRAWS)].ravel() for name in names])
        for sampler, run in runs.items()
    }
    limits = np.percentile(np.hstack(list(samples.values())), [0.05, 99.95], axis=1).T
    edges = [np.linspace(low, high, 41) if low < high else low + np.linspace(-1, 1, 41) for low, high in limits]
    middles = [(edge[1:] + edge[:-1]) / 2 for edge in edges]
    for row, column in np.ndindex(size, size):
        axis = axes[row, column]
        if column > row:
            axis.remove()
            continue
        for sampler, values in samples.items():
            if row == column:
                counts = np.histogram(values[row], edges[row])[0] / values.shape[1]
                axis.plot(middles[row], gaussian_filter(counts, 0.8), color=colors[sampler], linewidth=1.2)
                continue
            density = gaussian_filter(np.histogram2d(values[row], values[column], (edges[row], edges[column]))[0], 1.0)
            ordered = np.sort(density.ravel())
            levels = np.unique(ordered[np.searchsorted(ordered.cumsum(), np.array([0.05, 0.32]) * ordered.sum())])
            axis.contour(middles[column], middles[row], density, levels, colors=colors[sampler], linewidths=1.1)
        axis.locator_params(nbins=3)
        axis.set_xlim(edges[column][[0, -1]])
        axis.set(xlabel=label(names[column], units)) if row == size - 1 else axis.set(xticks=[])
        axis.set(ylabel=label(names[row], units)) if column == 0 < row else axis.set(yticks=[])
    figure.legend(handles=_legend(colors, list(runs)), loc="upper right")
    return finish(figure, f"{stem}-corner", "Marginals, and smoothed 68% and 95% contours.")


def traces(stem: str, runs: Runs, names: list[str], units: Mapping[str, str], colors: Colors) -> Picture:
    figure, axes = panels(
        len(names), len(runs), 3.5 + 1.5 * len(runs), 0.7 + 1.3 * len(names), sharex=True, sharey="row"
    )
    for column, (sampler, run) in enumerate(runs.items()):
        axes[0, column].set_title(sampler[-30:])
        axes[-1, column].set_xlabel("Draw")
        for row, name in enumerate(names):
            for chain, opacity in zip(run[name], (1.0, 0.5, 0.35, 0.25), strict=False):
                axes[row, column].plot(chain[:300], color=colors[sampler], alpha=opacity, linewidth=0.6)
            axes[row, 0].set_ylabel(label(name, units))
    return finish(figure, f"{stem}-traces", "The first 300 draws of each chain, after warm-up.")


def autocorrelations(stem: str, runs: Runs, names: list[str], colors: Colors) -> Picture:
    figure, axes = panels(1, len(names), 8, 2.6, sharey=True)
    for axis, name in zip(axes.flat, names, strict=True):
        for sampler, run in runs.items():
            axis.plot(autocorrelation(run[name], 25), color=colors[sampler])
        axis.axhline(0, color="0.8", linewidth=0.8, zorder=0)
        axis.set(title=name, xlabel="Lag (draws)")
    axes[0, 0].set_ylabel("Autocorrelation")
    axes[0, -1].legend(handles=_legend(colors, list(runs)))
    return finish(figure, f"{stem}-autocorrelation", "How long each sampler remembers where it was.")


def energy_errors(stem: str, run: Run, colors: Colors) -> Picture:
    figure, axes = panels(1, 1, 5.5, 2.6)
    errors = run.stats["energy_error"]
    axes[0, 0].hist(errors[np.isfinite(errors)], 60, histtype="stepfilled", color=colors["hmc"])
    axes[0, 0].set(xlabel="Energy error of an HMC proposal", ylabel="Transitions")
    return finish(figure, f"{stem}-energy", "Exact dynamics would give zero; the accept step corrects for the rest.")


def rank_ecdfs(verdict: VerdictRecord) -> Picture:
    curves = verdict.curves or {}
    columns = min(3, len(curves))
    rows = -(-len(curves) // columns)
    figure, axes = panels(rows, columns, 8, 0.6 + 2 * rows, sharex=True, sharey=True)
    for axis, (name, curve) in zip(axes.flat, curves.items(), strict=False):
        axis.fill_between(verdict.grid, *(verdict.band or ()), color="0.88")
        axis.plot(verdict.grid, curve, color="#0072B2")
        axis.set_title(name)
    for axis in axes.flat[len(curves) :]:
        axis.set_visible(False)
    figure.supxlabel("Rank of the true value, as a share of the draws", fontsize=9)
    figure.supylabel("ECDF minus uniform", fontsize=9)
    return finish(
        figure, "calibration", "The worst quantities first. A correct model and sampler stay inside the band."
    )


def gaussian_check(picture: dict[str, Any]) -> Picture:
    figure, axes = panels(1, 1, 5.5, 3.4)
    axis, angles = axes[0, 0], np.linspace(0, 2 * np.pi, 200)
    axis.plot(*np.transpose(picture["draws"]), ".", color=COLORS["mh"], markersize=3, label="mh draws")
    circle = np.linalg.cholesky(picture["covariance"]) @ [np.cos(angles), np.sin(angles)]
    for radius in 1, 2, 3:
        ellipse = np.array(picture["mean"])[:, None] + radius * circle
        axis.plot(*ellipse, color="black", linewidth=1, label="exact: 1, 2 and 3 sd" if radius == 1 else None)
    axis.plot(*picture["start"], "x", color="black", label="start")
    axis.set(xlabel="omega_m", ylabel="h")
    axis.legend()
    return finish(figure, "gaussian-check", "Gate 2: every twentieth draw, against the known Gaussian.")
