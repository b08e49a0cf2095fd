from . import style as style
from .style import save as save
