"""Drawing rows that keep a table's links, empty cells and identifiers."""
