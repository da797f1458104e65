"""The Palmer penguins, and a loss for naming them. README.md here gives the credit."""

from pathlib import Path

PENGUINS = Path(__file__).with_name("penguins.csv")
LOSS = Path(__file__).with_name("loss.csv")
