"""`python -m stackspark`."""

from stackspark.cli.app import main

if __name__ == "__main__":
    main()
