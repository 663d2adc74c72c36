"""What the engine needs to issue OpenCL's plain calls natively."""
