"""How AutoClassifier chooses, fits and weighs its voters."""
