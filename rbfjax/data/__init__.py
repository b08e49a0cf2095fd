"""The table layer: what every front door and command uses to turn people's data into numbers."""
