"""Learners: each summarises rows for one kind of factor, and estimates it from the summary."""
