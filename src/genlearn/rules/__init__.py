"""Links: rules that every row of a table keeps. Each kind is one module."""
