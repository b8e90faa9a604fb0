"""Terminal, JSON, plots and HTML. These read results and decide nothing."""
