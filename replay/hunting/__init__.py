"""What `replay` offers for finding a fault, and for watching for one."""
