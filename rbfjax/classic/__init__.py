"""The classical designs: MATLAB's radial basis family, Orr's methods, two-stage fits and Kohonen's map."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
