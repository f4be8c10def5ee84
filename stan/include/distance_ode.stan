vector comoving_slope(real z, vector distance, real omega_m, array[] real w, array[] real omega_lambda) {
  return [inv_sqrt(expansion_squared_at(1 + z, omega_m, w, omega_lambda))]';
}

// What `basis * log_distances(...)` approximates, at sorted and distinct redshifts, by Stan's ODE solver.
vector magnitudes_by_ode(data array[] real redshifts, real omega_m, array[] real w, array[] real omega_lambda) {
  vector[size(redshifts)] s = log1p(to_vector(redshifts));
  array[size(redshifts)] vector[1] comoving
    = ode_rk45_tol(comoving_slope, [0]', 0, redshifts, 1e-8, 1e-10, 100000, omega_m, w, omega_lambda);
  return 5 / log(10) * log_transverse(to_vector(comoving[ : , 1]) ./ s, s, omega_m, w, omega_lambda);
}
