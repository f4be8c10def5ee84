"""The built-in posteriors. Each gives a compiled `target` and the `stan_data` of its twin in stan/."""
