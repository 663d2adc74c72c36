"""Device memory at any call, the history of one element, and what feeds a launch."""
