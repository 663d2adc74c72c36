"""Pure functions of a trace, shared by the commands, the browser and the Python API."""
