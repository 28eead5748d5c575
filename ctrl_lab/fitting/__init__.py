"""Fitting agents to people's choices."""
