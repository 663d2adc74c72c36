"""What calls read, write and wait for. It needs no driver. See docs/architecture.md."""
