int<lower=0, upper=1> use_ode;
int<lower=1> U;
array[U] real<lower=0> redshifts;
array[N] int<lower=1, upper=U> redshift_index;
