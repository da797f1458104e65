"""Learning to fill empty cells: best guesses by pooling, and proper draws by chained equations."""
