"""`hotloop doctor`."""

import typer


def doctor() -> None:
    """List the compilers and devices that are found, and run a kernel on each."""
    from hotloop.doctor import examine

    has_failed = False
    for finding in examine():
        print(f"{finding.target:<7}{finding.state:<9}{finding.text}", flush=True)
        has_failed |= finding.is_fault
    if has_failed:
        raise typer.Exit(1)
