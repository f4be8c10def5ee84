// supernovae.stan with the Python side's algebra: the whitened data, projected once onto the distance basis.
functions {
#include "include/distance_functions.stan"
}
data {
#include "include/distance_data.stan"
  int<lower=0, upper=1> fits_h;
  matrix[K + 2, K + 2] triangle; // columns: the basis, the zero point, the observations
}
transformed data {
#include "include/node_powers.stan"
  matrix[K + 2, K + 2] gram = crossprod(triangle);
}
parameters {
#include "include/supernovae_parameters.stan"
}
model {
  real zero_point = fits_h ? -5 * log10(h[1] / 0.7) : magnitude_offset[1];
  vector[K] distances = log_distances(integration, nodes, squared, cubed, omega_m, w, omega_lambda);
  vector[K + 2] coefficients = append_row(distances, [zero_point, -1]');
  target += -0.5 * dot_product(coefficients, gram * coefficients); // faster than quad_form
}
