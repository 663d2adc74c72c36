"""`replay --find-nan`: finds where the first NaN or infinity comes from."""
