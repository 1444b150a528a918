"""`python -m fedcd`."""

from fedcd.cli.main import main

main()
