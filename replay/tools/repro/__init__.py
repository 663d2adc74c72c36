"""Turns a trace into a C program that does the same without offtrace."""
