"""Figures of the built-in problems' exhibits."""

import numpy as np

from compare.report.canvas import Picture, finish, log_axis, panels
from compare.report.style import COLORS
from compare.report.tables import Record

BLUE, RED = COLORS["auto"], COLORS["nuts"]


def gaussian_check(picture: Record) -> Picture:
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


def hubble_diagram(stem: str, hubble: Record) -> Picture:
    figure, axes = panels(2, 1, 7, 4.6, sharex=True, height_ratios=[2, 1])
    (top, bottom), is_crowded = axes[:, 0], len(hubble["z"]) > 100
    points = {"fmt": "o", "color": "black", "markersize": 1.5 if is_crowded else 3, "alpha": 0.2 if is_crowded else 1}
    curves, errors = np.transpose(hubble["curves"]), np.array(hubble["error"])
    # A survey can keep a row but give it next to no weight, by an error of hundreds of magnitudes.
    shown = errors <= max(1.0, 3 * np.median(errors))
    for axis, values, shift in ((top, "magnitude", 0), (bottom, "residual", np.array(hubble["median"])[:, None])):
        z, y = (np.array(hubble[key])[shown] for key in ("z", values))
        axis.errorbar(z, y, errors[shown], elinewidth=0.7, zorder=1, **points)
        axis.plot(hubble["grid"], curves - shift, color=BLUE, alpha=0.2, linewidth=0.8)
    top.set_ylabel("Distance modulus (mag)" if hubble["is_modulus"] else "Magnitude (mag)")
    bottom.set(xscale="log", xlabel="Redshift", ylabel="Residual (mag)")
    log_axis(bottom.xaxis)
    caption = "The data, with curves drawn from the posterior; residuals from its median."
    if not shown.all():
        caption += f" {np.sum(~shown)} rows with errors above {errors[shown].max():.1f} mag are fitted but not drawn."
    return finish(figure, f"{stem}-hubble", caption)


def degeneracy(stem: str, free: Record) -> Picture:
    figure, axes = panels(1, 1, 5.5, 3.2)
    axes[0, 0].plot(free["H0"], free["M"], ".", color=BLUE, markersize=3)
    axes[0, 0].set(xlabel="H0 (km/s/Mpc)", ylabel="M (mag)")
    return finish(
        figure, f"{stem}-free-h0", "With H0 free, the posterior is a line: brighter supernovae, further away."
    )


def shrinkage(problems: Record) -> Picture | None:
    def intercepts(name: str) -> Record | None:
        return next((run["summary"] for run in problems.get(name, {}).get("runs", {}).values() if run["summary"]), None)

    alone, partial = intercepts("radon-unpooled"), intercepts("radon-partial")
    counties = problems.get("radon-partial", {}).get("exhibits", {}).get("counties")
    if not (alone and partial and counties):
        return None
    names = [f"a[{name}]" for name in counties["names"]]
    homes = np.array(counties["homes"]) * np.exp(np.resize(np.linspace(-0.12, 0.12, 7), len(names)))
    figure, axes = panels(1, 2, 9, 3.6, sharey=True)
    pulled = np.argsort([-abs(alone[name]["mean"] - partial[name]["mean"]) for name in names])[:4]
    for axis, title, summary in zip(axes.flat, ("No pooling", "Partial pooling"), (alone, partial), strict=True):
        means, sds = ([summary[name][key] for name in names] for key in ("mean", "sd"))
        axis.errorbar(homes, means, sds, fmt="o", color=BLUE, markersize=3, elinewidth=0.5)
        axis.plot(homes[pulled], np.take(means, pulled), "D", color=RED, markersize=4, zorder=3)
        axis.axhline(partial["mu_a"]["mean"], color="black", linewidth=0.8)
        axis.set(xscale="log", title=title, xlabel="Homes measured in the county")
        log_axis(axis.xaxis)
    axes[0, 0].set_ylabel("County intercept (log pCi/L)")
    moved = ", ".join(counties["names"][i] for i in pulled)
    caption = (
        f"Mean ± sd. Small counties are pulled towards the state's mean (the line); most of all {moved} (diamonds)."
    )
    return finish(figure, "radon-shrinkage", caption)


def predictive_checks(problems: Record) -> Picture | None:
    checks = {
        name: p["exhibits"]["predictive"] for name, p in problems.items() if "predictive" in p.get("exhibits", {})
    }
    if not checks:
        return None
    figure, axes = panels(2, len(checks), 3 + 1.6 * len(checks), 4.2, sharex="row", sharey="row")
    for (top, bottom), (name, check) in zip(axes.T, checks.items(), strict=True):
        top.stairs(check["band"][1], check["edges"], baseline=check["band"][0], fill=True, color=BLUE, alpha=0.35)
        top.stairs(check["observed"], check["edges"], color="black")
        top.set(title=name, xlabel="log radon (log pCi/L)")
        bottom.hist(check["spreads"], 20, histtype="stepfilled", color=BLUE, alpha=0.35)
        bottom.axvline(check["observed_spread"], color="black")
        bottom.set_xlabel("sd of the county means")
    axes[0, 0].set_ylabel("Homes")
    axes[1, 0].set_ylabel("Replicated surveys")
    return finish(
        figure,
        "radon-predictive",
        "Posterior predictive checks: the data (black) against replicas (blue; 90% band above).",
    )


def funnel(exhibit: Record) -> Picture:
    figure, axes = panels(2, 3, 9, 5, sharex=True, sharey=True)
    for axis, case in zip(axes.T.flat, exhibit["cases"], strict=True):
        axis.plot(*np.transpose(case["points"]), ".", color=COLORS[case["sampler"]], markersize=2, alpha=0.5)
        axis.plot(*np.reshape(case["divergent"], (-1, 2)).T, "x", color="black", markersize=5)
        axis.set_title(f"{case['sampler']}, {case['form']}, {case['adapt_delta']}")
    figure.supxlabel(f"{exhibit['county']} − mu_a (log pCi/L)", fontsize=9)
    figure.supylabel("log10 sigma_a", fontsize=9)
    return finish(figure, "radon-funnel", "The funnel, by sampler, form and adapt_delta. Crosses mark divergences.")
