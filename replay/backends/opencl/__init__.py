"""Re-issues OpenCL calls. Each subject's module has HANDLERS for the calls that need one."""
