"""`python -m cl_lightning`."""

from cl_lightning.cli import main

if __name__ == "__main__":
    main()
