"""The theory of Bayes estimators, one executable statement at a time."""
