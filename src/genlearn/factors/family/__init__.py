"""Independent columns of any one family."""
