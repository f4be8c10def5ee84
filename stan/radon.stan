// The radon ladder. Flags in the data choose the rung, so that one build serves all five.
data {
#include "include/radon_form.stan"
  array[N] int<lower=1, upper=J> county;
  matrix[N, 1 + has_uranium] covariates; // basement, then log uranium
  vector[N] log_radon;
}
parameters {
#include "include/radon_parameters.stan"
}
model {
#include "include/radon_priors.stan"
  if (pooled) {
    log_radon ~ normal_id_glm(covariates, intercepts[1], effects, sigma);
  } else {
    log_radon ~ normal_id_glm(covariates, intercepts[county], effects, sigma);
  }
}
