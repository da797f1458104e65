"""Users' tables in memory: what each column means, and its encoding into cells and back."""
