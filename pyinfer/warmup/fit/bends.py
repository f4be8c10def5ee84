"""Fitting bends (see `engine.layers.bend`): how the other coordinates move and widen as one driver varies."""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtri

from pyinfer.engine.frame import Frame
from pyinfer.engine.layers.bend import BEND_ROWS, OFFSET, SHIFT, SKEW, SOFTNESS, SPREAD, WIDTH, Bend
from pyinfer.parameters import Array
from pyinfer.warmup.fit.metric import misfit
from pyinfer.warmup.settings import SETTINGS

BENDS = SETTINGS.bends


def burden(left: Array) -> float:
    """About how many times more gradients a draw needs than on a unit Gaussian, given the misfit by coordinate.

    The worst coordinate sets a trajectory's length, and all of them together its step.
    """
    return float((1 + left.max(initial=0) / 2) * np.sqrt(1 + left.sum() / 2))


def add_bends(
    linear: Frame, draws: Array, gradients: Array, fit_linear: Callable[[Array, Array], Frame], price: float
) -> Frame:
    """Greedily put bends between the model and a refitted linear frame, while each pays.

    `price` is the factor by which a bend raises the cost of a gradient.
    """
    bends: list[Bend] = []
    left = misfit(*linear.whitened(draws, gradients))
    for _ in range(BENDS.most):
        trials, goal = [], BENDS.worthwhile / price * burden(left)
        for driver in _candidates(linear, draws, gradients, left, goal):
            bend = fit_bend(draws.reshape(-1, left.size), gradients.reshape(-1, left.size), driver)
            if bend is None:
                continue
            straight = _straightened(bend, draws, gradients)
            refitted = fit_linear(*straight)
            remaining = misfit(*refitted.whitened(*straight))
            if burden(remaining) < goal:
                trials.append((burden(remaining), int(driver), bend, straight, refitted, remaining))
        if not trials:
            break
        _, _, bend, (draws, gradients), linear, left = min(trials, key=lambda trial: trial[:2])
        bends.insert(0, bend)
    return linear.then(*bends)


def _candidates(linear: Frame, draws: Array, gradients: Array, left: Array, goal: float) -> list[int]:
    """The coordinates that fit worst, and the one that best tracks the others' widths, as a funnel's scale does."""
    chosen = []
    for driver in np.argsort(-left)[: BENDS.candidates]:
        # A fit costs as much as thousands of cheap gradients, so skip one that could hardly pay.
        at_best = np.delete(left, driver) * (1 - left[driver] / left.sum())
        if left[driver] >= BENDS.least_misfit_share * left.max() and burden(at_best) <= BENDS.promise * goal:
            chosen.append(int(driver))
    if burden(left) > BENDS.funnel_burden:
        x = (draws - linear.affine.center).reshape(-1, left.size)
        narrowness = np.log(np.abs(gradients) + 1e-300).reshape(x.shape).sum(axis=1)
        chosen.append(int(np.nan_to_num(np.abs((narrowness - narrowness.mean()) @ x) / x.std(axis=0)).argmax()))
    return list(dict.fromkeys(chosen))


def fit_bend(x: Array, gradients: Array, driver: int) -> Bend | None:
    """From rows of draws and gradients. None if they cannot determine one."""
    bend = np.zeros((BEND_ROWS, x.shape[1]))
    own = _fit_skew(x[:, driver])
    if own is None:
        return None
    alone = np.zeros((BEND_ROWS, 1))
    alone[[OFFSET, WIDTH, SKEW], 0] = own
    u = _straightened(Bend(0, alone), x[:, driver, None], x[:, driver, None])[0][:, 0]
    root = np.sqrt(SOFTNESS + u * u)
    features = np.column_stack([np.ones_like(u), u, root, u / root, 1 / root])

    # A long tail is mostly the logarithm of a scale on its way to zero, where the others' means level off.
    levelling = np.eye(5)[:, [0, 2, 3, 4]]
    levelling[1, 1] = -np.sign(own[2])
    open_ended = np.eye(5)[:, :4]
    of_shift = levelling if abs(own[2]) > BENDS.long_tail else open_ended
    # Orthonormal features, in order, so that the first part of a curve and the rest can be judged apart.
    (shift_basis, shift_triangle), (basis, triangle) = (
        np.linalg.qr(features @ used) for used in (of_shift, open_ended)
    )
    if min(np.abs(triangle.diagonal()).min(), np.abs(shift_triangle.diagonal()).min()) < BENDS.least_pivot:
        return None
    # In a deep funnel an unweighted mean misses the neck by many of its widths. Gradients alone give first weights.
    rough = -basis[:, 1:2] @ (basis[:, 1:2].T @ np.log(np.abs(gradients) + 1e-300))
    shift = _shift(shift_basis, x, gradients, np.exp(rough) if rough.std(axis=0).max() > BENDS.deep_funnel else None)
    spread = _spread(basis, x - shift_basis @ shift, gradients)
    if spread[1:].any():
        shift = _shift(shift_basis, x, gradients, np.exp(basis @ spread))
        spread = _spread(basis, x - shift_basis @ shift, gradients)

    shift, spread = of_shift @ np.linalg.solve(shift_triangle, shift), open_ended @ np.linalg.solve(triangle, spread)
    bend[OFFSET], bend[SHIFT:SPREAD], bend[WIDTH], bend[SPREAD:] = shift[0], shift[1:], np.exp(spread[0]), spread[1:]
    bend[:, driver] = alone[:, 0]
    return Bend(driver, bend) if np.isfinite(bend).all() and bend[WIDTH].all() else None


def _straightened(bend: Bend, x: Array, gradients: Array) -> tuple[Array, Array]:
    return Frame.identity(x.shape[-1]).then(bend).whitened(x, gradients)


def _fit_skew(values: Array) -> tuple[float, float, float] | None:
    """The driver's offset, width and skew, from its quantiles against a normal's."""
    ordered, scores = np.sort(values), ndtri((np.arange(values.size) + 0.5) / values.size)
    sign = 1.0 if ordered.mean() > ordered[values.size // 2] else -1.0
    side = (np.sqrt(SOFTNESS + scores**2) + sign * scores) / 2
    design = np.column_stack([np.ones(values.size), scores, side**2])
    _, width, extra = np.linalg.lstsq(design, ordered)[0]
    skew = sign * np.clip(sign * extra / width, 0.0, BENDS.most_skew) if width > 0 else sign * BENDS.most_skew
    shape = scores + skew * side**2
    width = (shape - shape.mean()) @ ordered / (shape.var() * values.size)
    return (ordered.mean() - width * shape.mean(), width, skew) if width > 0 else None


def _shift(basis: Array, x: Array, gradients: Array, widths: Array | None) -> Array:
    """Each coordinate's mean given the driver. Its gradient, whose mean is zero there, cancels much of the noise."""
    if widths is None:
        of_x, of_gradient = basis.T @ x, basis.T @ gradients
        residual, noise = x - basis @ of_x, gradients - basis @ of_gradient
        variance: Array | float = 1.0
    else:
        weights = widths**-2
        gram = (weights.T @ (basis[:, :, None] * basis[:, None]).reshape(len(x), -1)).reshape(-1, 4, 4)
        inverse = np.linalg.inv(gram + 1e-12 * gram * np.eye(4))
        of_x, of_gradient = (np.einsum("dij,jd->id", inverse, basis.T @ side) for side in (weights * x, gradients))
        residual, noise = (x - basis @ of_x) / widths, gradients * widths - basis @ of_gradient / widths
        variance = inverse[:, 2, 2] / 2 + inverse[:, 3, 3] / 2
    product, noise_squares = np.einsum("nd,nd->d", residual, noise), np.einsum("nd,nd->d", noise, noise)
    factor = -product / np.maximum(noise_squares, 1e-300)
    shift = of_x + factor * of_gradient
    unexplained = (np.einsum("nd,nd->d", residual, residual) + factor * product) / len(x)
    shift[2:] *= _signal_share(shift[2:], unexplained * variance)
    return shift


def _spread(basis: Array, residual: Array, gradients: Array) -> Array:
    """Each coordinate's log width given the driver: for a Gaussian, |residual / gradient| is the variance."""
    squares, slopes = residual * residual, gradients * gradients
    log_width = 0.25 * np.log((squares + 1e-300) / (slopes + 1e-300))
    spread = basis.T @ log_width
    # Either factor can pass through zero by chance, so refit with those outliers drawn in.
    fitted = basis @ spread
    deviation = np.clip(log_width - fitted, -BENDS.outlier, BENDS.outlier)
    spread += BENDS.clipped_gain * basis.T @ deviation
    noise = BENDS.clipped_variance_gain * np.einsum("nd,nd->d", deviation, deviation) / len(residual)
    spread[2:] *= _signal_share(spread[2:], noise)
    spread[1:] *= _signal_share(spread[1:], noise)
    return spread


def _signal_share(coefficients: Array, noise: Array) -> Array:
    signal = np.maximum((coefficients * coefficients).mean(axis=0), 1e-300)
    return np.maximum(0.0, 1.0 - BENDS.noise_factor * noise / signal)
