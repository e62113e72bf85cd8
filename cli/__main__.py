"""`python -m mlcheck.cli`, for where the `mlcheck` script is not on the PATH."""

from .main import main

if __name__ == "__main__":
    main(prog_name="mlcheck")
