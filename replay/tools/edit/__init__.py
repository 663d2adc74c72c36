"""Replays launches with changes, and times them."""
