"""One Markov transition each, in whitened coordinates, and the loop that repeats them."""
