// Cosmology and the standardisation of light curves, with stretch and colour taken as exact.
functions {
#include "include/distance_functions.stan"
#include "include/distance_ode.stan"
}
data {
#include "include/distance_data.stan"
  int<lower=0, upper=1> frees_H0;
  int<lower=1> N;
  matrix[N, K + 4] design; // the distance basis, then 1, -x1, color and the massive-host flag
  vector[N] excess; // mb, less the part of the modulus that no parameter changes
  int<lower=0, upper=N> V;
  vector[V] variances; // given a covariance, rows lie along its eigenvectors and these are its eigenvalues
#include "include/ode_data.stan"
}
transformed data {
#include "include/node_powers.stan"
  matrix[N, 4] covariates = design[ : , K + 1 : K + 4];
}
parameters {
#include "include/lightcurve_parameters.stan"
}
model {
#include "include/lightcurve_priors.stan"
  sigma_int ~ gamma(0.001, 0.001);
  if (use_ode) {
    vector[N] moduli = magnitudes_by_ode(redshifts, omega_m, w, omega_lambda)[redshift_index];
    excess ~ normal_id_glm(covariates, moduli, effects, sigma_int);
  } else {
    vector[K] distances = log_distances(integration, nodes, squared, cubed, omega_m, w, omega_lambda);
    if (V) {
      excess ~ normal_id_glm(design, 0, append_row(distances, effects), sqrt(variances + square(sigma_int)));
    } else {
      excess ~ normal_id_glm(design, 0, append_row(distances, effects), sigma_int);
    }
  }
}
