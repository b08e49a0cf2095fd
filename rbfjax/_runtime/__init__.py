"""How computations run: tiles, padding, threads, precision, compiling, and the workarounds for XLA."""
