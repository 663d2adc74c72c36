"""`make test-gpu`: takes the test programs through every command on a real GPU."""
