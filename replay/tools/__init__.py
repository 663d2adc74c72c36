"""What the commands do with a replay, one tool a command."""
