import sys

from fuzzytorch.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
