"""``python -m rbfjax`` runs the command line."""

from rbfjax.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
