"""Proves properties of a model's log density from its graph: degree, dependence, curvature and discontinuities.

`lowering` translates the PyTensor graph, with its numbers, into a small expression language. All other modules work
on that language with NumPy alone. `graph_analysis.GraphAnalyzer` is the entry point.
"""
