"""Cross-validation, and measures of quality."""
