"""The distribution of one column given others: the protocol, and boosted trees that follow it."""
