"""MATLAB's radial basis family. Import its functions from `rbfjax.classic`."""
