int<lower=0, upper=1> pooled;
int<lower=0, upper=1> hierarchical;
int<lower=0, upper=1> non_centered;
int<lower=0, upper=1> has_uranium;
real<lower=0> basement_sd;
int<lower=1> N; // homes
int<lower=1> J; // counties, or 1 if pooled
