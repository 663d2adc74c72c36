"""What OpenCL's calls mean."""
