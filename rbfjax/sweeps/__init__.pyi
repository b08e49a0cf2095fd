from .mapping import iterate_trials as iterate_trials
from .mapping import map_trials as map_trials
from .model import SweptModel as SweptModel
from .result import SweepResult as SweepResult
from .search import read as read
from .search import sweep as sweep
from .settings import Settings as Settings
