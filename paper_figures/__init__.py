"""One script for each result. NAME.py turns results/NAME.json into `figures(result)` and `tables(result)`."""
