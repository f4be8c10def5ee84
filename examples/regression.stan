data {
  int<lower=1> N;
  vector[N] x;
  vector[N] y;
}
parameters {
  vector[2] beta;
  real<lower=0> sigma;
}
model {
  beta ~ normal(0, 5);
  sigma ~ exponential(1);
  y ~ normal(beta[1] + beta[2] * x, sigma);
}
