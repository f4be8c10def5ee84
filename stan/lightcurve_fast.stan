// lightcurve.stan with the Python side's algebra: all rows reduced to one triangle with the same residual sum.
functions {
#include "include/distance_functions.stan"
}
data {
#include "include/distance_data.stan"
  int<lower=0, upper=1> frees_H0;
  int<lower=1> N;
  matrix[K + 5, K + 5] triangle; // columns: those of the design, then the observations
}
transformed data {
#include "include/node_powers.stan"
  matrix[K + 5, K + 4] design = triangle[ : , 1 : K + 4];
  vector[K + 5] observed = triangle[ : , K + 5];
}
parameters {
#include "include/lightcurve_parameters.stan"
}
model {
#include "include/lightcurve_priors.stan"
  vector[K] distances = log_distances(integration, nodes, squared, cubed, omega_m, w, omega_lambda);
  observed ~ normal_id_glm(design, 0, append_row(distances, effects), sigma_int);
  target += (K + 5 - N) * log(sigma_int);
}
