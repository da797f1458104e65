"""Fits of one distribution: estimates, intervals, tests of fit and rankings."""
