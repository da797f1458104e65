"""What a fitted model answers, each written once."""
