"""`sanitize`: names the faults of the recorded program itself."""
