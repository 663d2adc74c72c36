"""What OpenMP's calls mean."""
