"""From files to typed frames: where the bytes are, where the cells are, and what they mean."""
