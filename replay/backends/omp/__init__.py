"""Re-issues OpenMP offload calls on a live libomptarget."""
