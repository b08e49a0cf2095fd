from . import centers as centers
from . import classic as classic
from . import estimators as estimators
from . import forecast as forecast
from . import interpolate as interpolate
from . import kernels as kernels
from . import losses as losses
from . import mlp as mlp
from . import neural as neural
from . import plot as plot
from . import ridge as ridge
from . import spreads as spreads
from . import sweeps as sweeps
from . import training as training
from .basis import Basis as Basis
from .basis import activations as activations
from .basis import make_basis as make_basis
from .initialize import init as init
from .network import Network as Network
from .network import predict as predict
from .storage import load as load
from .storage import save as save
from .sweeps import sweep as sweep
from .training import Fit as Fit
from .training import Stop as Stop
from .training import train as train

__version__: str
