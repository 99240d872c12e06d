"""What the benchmarks' command lines share."""

import argparse


class Parser(argparse.ArgumentParser):
    def __init__(self, command: str, description: str) -> None:
        super().__init__(prog=command, description=description, formatter_class=argparse.RawDescriptionHelpFormatter)

    def add_names(self, option: str, choices: list[str], default: list[str] | None, note: str) -> None:
        text = f"any of {', '.join(choices)} ({note})"
        self.add_argument(option[1:3], option, nargs="+", choices=choices, default=default, metavar="NAME", help=text)
