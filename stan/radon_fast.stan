// radon.stan with the Python side's algebra: county means, and three rows for all that varies within counties.
data {
#include "include/radon_form.stan"
  vector[J] counts;
  matrix[J, 1 + has_uranium] mean_covariates;
  vector[J] mean_radon;
  matrix[3, 1 + has_uranium] within_covariates;
  vector[3] within_radon;
}
transformed data {
  vector[J] weights = sqrt(counts);
  matrix[J, 1 + has_uranium] design = diag_pre_multiply(weights, mean_covariates);
  vector[J] observed = weights .* mean_radon;
}
parameters {
#include "include/radon_parameters.stan"
}
model {
#include "include/radon_priors.stan"
  observed ~ normal_id_glm(design, weights .* intercepts, effects, sigma);
  within_radon ~ normal_id_glm(within_covariates, 0, effects, sigma);
  target += (J + 3 - N) * log(sigma);
}
