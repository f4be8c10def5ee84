// lightcurve_book.stan with the Python side's algebra: all rows reduced to one triangle with the same residual sum.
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
  matrix[K + 5, K + 5] gram = crossprod(triangle);
}
parameters {
#include "include/lightcurve_parameters.stan"
}
model {
#include "include/lightcurve_priors.stan"
  sigma_int ~ gamma(0.001, 0.001);
  vector[K] distances = log_distances(integration, nodes, squared, cubed, omega_m, w, omega_lambda);
  vector[K + 5] coefficients = append_row(distances, append_row(effects, -1));
  target += -0.5 * dot_product(coefficients, gram * coefficients) / square(sigma_int) - N * log(sigma_int);
}
