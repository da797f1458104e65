"""The one search for a maximum of a likelihood, and the limits around it."""
