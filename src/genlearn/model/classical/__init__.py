"""The textbook models, whose parameters are the product."""
