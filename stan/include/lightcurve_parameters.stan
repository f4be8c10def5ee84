real<lower=0, upper=1> omega_m;
array[cosmology == 1] real<lower=-2, upper=0> w;
array[cosmology == 2] real<lower=-1, upper=2> omega_lambda;
real M;
real alpha;
real beta;
real delta_M;
real<lower=0> sigma_int;
array[frees_H0] real<lower=0> H0;
