"""Methods that compute posterior quantities from the model alone."""
