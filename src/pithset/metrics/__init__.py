"""Distance functions. Higher layers use them through the interface `base.Metric`."""
