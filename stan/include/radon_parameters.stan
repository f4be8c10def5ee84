array[pooled] real alpha;
vector[J * (1 - pooled) * (1 - non_centered)] a;
vector[J * non_centered] a_raw;
real basement_effect;
array[has_uranium] real u_effect;
array[hierarchical] real mu_a;
array[hierarchical] real<lower=0> sigma_a;
real<lower=0> sigma;
