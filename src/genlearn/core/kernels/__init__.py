"""What compiled loops are built from. They hold no lock and start no thread."""
