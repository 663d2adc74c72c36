"""One typed table per API: the only place that knows a function's signature."""
