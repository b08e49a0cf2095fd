"""One script for each claim. `python -m experiments NAME` runs NAME.py and writes results/NAME.json."""
