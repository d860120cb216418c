import sys
from pathlib import Path

from roofmark.backends import discovery
from roofmark.cli.measuring import JsonOption
from roofmark.core import runfile
from roofmark.core.results import Run


def devices(json: JsonOption = None) -> None:
    """List the devices, and say why a back end has none."""
    from roofmark.report import terminal
    from roofmark.runner.environment import describe_environment

    found = discovery.inventory()
    run = Run(describe_environment() | {"missing_backends": found.missing}, found.devices)
    terminal.print_notices(found.warnings())
    if json == "-":
        sys.stdout.write(runfile.dumps(run))
        return
    if json is not None:
        runfile.check_writable(Path(json))
        runfile.write(run, Path(json))
    terminal.print_devices(found.devices, found.missing)
