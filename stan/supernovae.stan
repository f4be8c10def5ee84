// Standardised supernovae with a full covariance. All priors are flat.
functions {
#include "include/distance_functions.stan"
#include "include/distance_ode.stan"
}
data {
#include "include/distance_data.stan"
  int<lower=0, upper=1> fits_h;
  int<lower=1> N;
  vector[N] excess; // magnitudes, less the part of the modulus that no parameter changes
  matrix[N, K] basis;
  int<lower=0, upper=1> correlated;
  matrix[N * correlated, N * correlated] cholesky_factor;
  vector[N * (1 - correlated)] errors;
#include "include/ode_data.stan"
}
transformed data {
#include "include/node_powers.stan"
}
parameters {
#include "include/supernovae_parameters.stan"
}
model {
  real zero_point = fits_h ? -5 * log10(h[1] / 0.7) : magnitude_offset[1];
  vector[N] predicted;
  if (use_ode) {
    predicted = zero_point + magnitudes_by_ode(redshifts, omega_m, w, omega_lambda)[redshift_index];
  } else {
    predicted = zero_point + basis * log_distances(integration, nodes, squared, cubed, omega_m, w, omega_lambda);
  }
  if (correlated) {
    excess ~ multi_normal_cholesky(predicted, cholesky_factor);
  } else {
    excess ~ normal(predicted, errors);
  }
}
