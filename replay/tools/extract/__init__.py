"""Cuts launches out of a trace, with the state that they need."""
