"""`python -m hotloop` is the `hotloop` command."""

from hotloop.cli import main

if __name__ == "__main__":
    main()
