"""One module per built-in model. Each defines `MODEL`, a `BuiltInModel`, which is its only registration."""
