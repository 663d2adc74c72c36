"""OpenMP's calls in the terms of their source."""
