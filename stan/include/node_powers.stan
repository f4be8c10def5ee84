vector[K] squared = exp(2 * nodes);
vector[K] cubed = exp(3 * nodes);
