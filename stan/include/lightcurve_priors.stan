vector[4] effects = [frees_H0 ? M - 5 * log10(H0[1] / 70) : M, alpha, beta, delta_M]';
[M, alpha, beta, delta_M]' ~ normal([-20, 0, 0, 0]', [5, 1, 10, 1]');
if (frees_H0) {
  H0[1] ~ normal(70, 5);
}
