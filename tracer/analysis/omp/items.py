"""Moved to tracer/model/omp/items.py. This goes once the OpenMP backend imports from there."""

from offtrace.tracer.model.omp.items import KINDS, Item, device_of, items_of, kernel_args_of

__all__ = ["KINDS", "Item", "device_of", "items_of", "kernel_args_of"]
