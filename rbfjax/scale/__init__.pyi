from .fit import init as init
from .fit import kmeans as kmeans
from .fit import predict as predict
from .fit import train as train
