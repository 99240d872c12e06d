"""The time loop of the peers that take one step a call."""


def stepper(case, arrays, step):
    """`step` takes the workload's arrays and writes in place. For FDTD, its source holds that step's value alone."""
    if case.workload.kind == "fdtd":
        *fields, source = arrays
        calls, newest = [(*fields, source[t : t + 1]) for t in range(case.steps)], fields[2]
    else:  # The one sweep of hdiff also reads the first array and writes the second.
        a, b, *constants = arrays
        calls = [(b, a, *constants) if t % 2 else (a, b, *constants) for t in range(case.steps)]
        newest = calls[-1][1]

    def start():
        for arguments in calls:
            step(*arguments)
        return newest

    return start
