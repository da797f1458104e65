"""Fits of one distribution, and how sure any estimate is."""
