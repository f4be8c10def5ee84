"""regression.stan, written again in Python."""

import json
from pathlib import Path

import numpy as np

import pyinfer

data = json.loads(Path(__file__).with_suffix(".json").read_text())
x, y = np.array(data["x"]), np.array(data["y"])


def log_posterior(theta):
    beta, sigma = theta[:2], theta[2]
    z = (y - beta[0] - beta[1] * x) / sigma
    value = -beta @ beta / 50 - sigma - z @ z / 2 - y.size * np.log(sigma)
    return value, np.append(np.array([z.sum(), z @ x]) / sigma - beta / 25, (z @ z - y.size) / sigma - 1)


target = pyinfer.Target(
    log_posterior, names=["beta", "sigma"], shapes={"beta": 2}, bounds={"sigma": (0, None)}, grad=True
)
