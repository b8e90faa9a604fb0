"""Adaptive quadrature and enumeration on a product grid."""
