data {
  vector[2] location;
  cov_matrix[2] covariance;
}
transformed data {
  matrix[2, 2] cholesky_factor = cholesky_decompose(covariance);
}
parameters {
  real omega_m;
  real h;
}
model {
  [omega_m, h]' ~ multi_normal_cholesky(location, cholesky_factor);
}
