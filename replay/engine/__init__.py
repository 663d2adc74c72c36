"""The replay loop, its worker and supervisor, host memory and verification."""
