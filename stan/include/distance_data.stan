int<lower=0, upper=2> cosmology; // flat LCDM, flat wCDM, or LCDM with curvature
int<lower=1> K;
vector[K] nodes; // of log(1 + z)
matrix[K, K] integration; // from 1 / E at the nodes to the comoving distances over log(1 + z)
