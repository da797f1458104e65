"""The scikit-learn classes. They hold options and a fitted model, and no mathematics."""
