vector[1 + has_uranium] effects;
vector[J] intercepts;
effects[1] = basement_effect;
basement_effect ~ normal(0, basement_sd);
sigma ~ normal(0, 5);
if (has_uranium) {
  effects[2] = u_effect[1];
  u_effect[1] ~ normal(0, 5);
}
if (hierarchical) {
  mu_a[1] ~ normal(0, 5);
  sigma_a[1] ~ normal(0, 5);
}
if (pooled) {
  intercepts[1] = alpha[1];
  alpha[1] ~ normal(0, 5);
} else if (non_centered) {
  intercepts = mu_a[1] + sigma_a[1] * a_raw;
  a_raw ~ std_normal();
} else if (hierarchical) {
  intercepts = a;
  a ~ normal(mu_a[1], sigma_a[1]);
} else {
  intercepts = a;
  a ~ normal(0, 5);
}
