"""What the backends and the tools both build on."""
