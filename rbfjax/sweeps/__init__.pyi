from .mapping import iterate_trials as iterate_trials
from .mapping import map_trials as map_trials
