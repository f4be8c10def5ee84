"""Reading saved draws, whichever program wrote them."""
