"""What is particular to each API, one folder each."""
