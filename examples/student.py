"""A first Metropolis sampler, with the most common bug."""

import numpy as np


def metropolis_hastings(log_prob_fn, theta_init, proposal_cov, n_steps, args=()):
    theta, value = theta_init, log_prob_fn(theta_init, *args)
    factor, chain = np.linalg.cholesky(proposal_cov), []
    for _ in range(n_steps):
        proposal = theta + factor @ np.random.randn(len(theta))
        proposed = log_prob_fn(proposal, *args)
        if np.log(np.random.rand()) < proposed - value:
            theta, value = proposal, proposed
            chain.append(theta)  # the bug: this belongs outside the `if`
    return np.array(chain), len(chain) / n_steps
