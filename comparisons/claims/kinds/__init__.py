"""One module for each kind of claim. `claims.registry` lists them."""
