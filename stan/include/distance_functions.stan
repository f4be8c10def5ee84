// E(z)^2, given s = log(1 + z) and two powers of 1 + z. Python's twin is in pyinfer/cosmology.py.
// `w` and `omega_lambda` each hold one value if the cosmology frees them, and otherwise none.
vector expansion_squared(vector s, vector squared, vector cubed, real omega_m,
                         array[] real w, array[] real omega_lambda) {
  if (size(w)) {
    return omega_m * cubed + (1 - omega_m) * exp(3 * (1 + w[1]) * s);
  }
  if (size(omega_lambda)) {
    return omega_m * cubed + (1 - omega_m - omega_lambda[1]) * squared + omega_lambda[1];
  }
  return omega_m * cubed + (1 - omega_m);
}

real expansion_squared_at(real one_plus_z, real omega_m, array[] real w, array[] real omega_lambda) {
  return expansion_squared([log(one_plus_z)]', [square(one_plus_z)]', [one_plus_z ^ 3]',
                           omega_m, w, omega_lambda)[1];
}

// log(D_M H0 / (c s)), given the comoving distances over s, for increasing s.
vector log_transverse(vector ratio, vector s, real omega_m, array[] real w, array[] real omega_lambda) {
  if (size(omega_lambda)) {
    real omega_k = 1 - omega_m - omega_lambda[1];
    vector[rows(s)] angle = sqrt(abs(omega_k)) * ratio .* s + 1e-30;
    if (omega_k >= 0) {
      return log(ratio .* sinh(angle) ./ angle);
    }
    real lowest = fmin(fmax(-2 * omega_k / (3 * omega_m), 1), exp(s[rows(s)]));
    if (expansion_squared_at(lowest, omega_m, w, omega_lambda) <= 0 || angle[rows(s)] >= pi()) {
      reject("this universe never reached the highest redshift");
    }
    return log(ratio .* sin(angle) ./ angle);
  }
  return log(ratio);
}

vector log_distances(matrix integration, vector s, vector squared, vector cubed, real omega_m,
                     array[] real w, array[] real omega_lambda) {
  return log_transverse(integration * inv_sqrt(expansion_squared(s, squared, cubed, omega_m, w, omega_lambda)),
                        s, omega_m, w, omega_lambda);
}
