"""Tables and matrices, as people really save them."""
