"""Mode search, MAP refinement and integrability tests."""
