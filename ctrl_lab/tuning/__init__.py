"""Searching for the best settings of agents and curricula."""
