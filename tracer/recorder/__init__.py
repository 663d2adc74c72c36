"""Launches a program under the hooks and drains its rings into a trace file."""
