"""Records and protocols that all other packages share."""
