"""Has C issue the long runs of plain calls, straight from their records."""
