"""The `ef` command. It parses options, calls the library and prints; the rules live below it."""

from ef_cli.app import main

__all__ = ["main"]
