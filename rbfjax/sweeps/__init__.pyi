from .mapping import map_trials as map_trials
