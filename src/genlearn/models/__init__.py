"""A fitted model, the abilities that its parts may have, and those parts."""
