real<lower=0, upper=1.2> omega_m;
array[cosmology == 1] real<lower=-3, upper=0> w;
array[cosmology == 2] real<lower=-1, upper=2> omega_lambda;
array[fits_h] real<lower=0.5, upper=0.9> h;
array[1 - fits_h] real magnitude_offset;
