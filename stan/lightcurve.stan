// Cosmology from light curves whose true stretches and colours are integrated out over a Gaussian population.
// pyinfer/models/lightcurve.py has the formulas.
functions {
#include "include/distance_functions.stan"
}
data {
#include "include/distance_data.stan"
  int<lower=0, upper=1> frees_H0;
  int<lower=1> N;
  int<lower=0> S;
  matrix[N, K + 4 + S] design; // the distance basis; 1, -x1, color and the massive-host flag; the systematics' modes
  vector[N] excess; // mb, less the part of the modulus that no parameter changes
  matrix[N, 3] trends; // what the population's mean depends on
  vector[N] x1, color;
  vector[N] mm, ms, mc, ss, sc, cc; // the covariance of the errors of (m)agnitude, (s)tretch and (c)olour
}
transformed data {
#include "include/node_powers.stan"
  // One product of a data matrix costs Stan less than the sums of vectors that it stands for.
  vector[N] ones = rep_vector(1, N);
  matrix[N, 3] with_stretch = [ms', ss', sc']';
  matrix[N, 3] with_color = [mc', sc', cc']';
  matrix[N, 7] of_variance = [mm', 2 * ms', 2 * mc', ss', 2 * sc', cc', ones']';
}
parameters {
#include "include/lightcurve_parameters.stan"
  vector[3] mean_x1;
  vector[3] mean_color;
  vector<lower=0>[2] spread;
  real<lower=-1, upper=1> correlation;
  vector[S] systematics;
}
model {
#include "include/lightcurve_priors.stan"
  sigma_int ~ std_normal();
  append_row(append_row(mean_x1, mean_color), spread) ~ normal(0, 2);
  systematics ~ std_normal();

  // The stretch; the colour given the stretch; and the Tripp residual given both.
  vector[N] stretch_variance = ss + square(spread[1]);
  vector[N] stretch_offset = x1 - trends * mean_x1;
  vector[N] between = sc + correlation * spread[1] * spread[2];
  vector[N] color_slope = between ./ stretch_variance;
  vector[N] color_variance = cc + square(spread[2]) - color_slope .* between;
  vector[N] color_offset = color - trends * mean_color - color_slope .* stretch_offset;

  vector[3] slopes = [1, alpha, -beta]';
  vector[N] k_stretch = with_stretch * slopes;
  vector[N] k_color = with_color * slopes - color_slope .* k_stretch;
  vector[N] by_stretch = k_stretch ./ stretch_variance;
  vector[N] by_color = k_color ./ color_variance;
  vector[N] variance = of_variance * [1, alpha, -beta, square(alpha), -alpha * beta, square(beta), square(sigma_int)]'
                       - by_stretch .* k_stretch - by_color .* k_color;
  vector[K] distances = log_distances(integration, nodes, squared, cubed, omega_m, w, omega_lambda);

  stretch_offset ~ normal(0, sqrt(stretch_variance));
  color_offset ~ normal(0, sqrt(color_variance));
  excess ~ normal_id_glm(design, by_stretch .* stretch_offset + by_color .* color_offset,
                         append_row(distances, append_row(effects, systematics)), sqrt(variance));
}
