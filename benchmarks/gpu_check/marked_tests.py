"""Runs the tests marked `gpu` and turns pytest's report into verdicts."""

import importlib.util
import re
import signal
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from xml.etree import ElementTree

from benchmarks.deadlines import Deadline
from benchmarks.isolation import usable_cores
from benchmarks.verdicts import Verdict

CHECKOUT = Path(__file__).parents[2]
SUBJECT = "GPU tests"
MOST_PROCESSES = 8
MOST_NAMES = 5
REPORT_SECONDS = 12  # For an interrupted pytest to write its report. With xdist it first waits up to 10 s.


def run_marked_tests(deadline: Deadline, folder: Path = CHECKOUT) -> list[Verdict]:
    if not importlib.util.find_spec("pytest"):
        return [Verdict(SUBJECT, "skipped", reason="pytest is not installed")]
    with tempfile.TemporaryDirectory() as scratch:
        report = Path(scratch, "report.xml")
        status = _run_pytest(folder, report, deadline)
        verdicts = _read_report(report) if report.exists() else []
    if status is None:
        verdicts.append(Verdict(f"{SUBJECT}, the rest", "failed", reason="out of time; try this section alone"))
    elif status not in (0, 1) or not verdicts:  # 1 is for failures that the report describes.
        verdicts.append(Verdict("pytest", "failed", reason=f"it ended with code {status}"))
    return verdicts


def _run_pytest(folder: Path, report: Path, deadline: Deadline) -> int | None:
    """The exit status, or None if time ran out."""
    command = [sys.executable, "-m", "pytest", "-m", "gpu", "-q", "--tb=short", "-p", "no:cacheprovider"]
    command += [f"--junitxml={report}", "--continue-on-collection-errors"]
    processes = min(usable_cores() // 2, MOST_PROCESSES)
    if processes > 1 and importlib.util.find_spec("xdist"):  # The tests spend their time compiling, on the host.
        command += ["-n", str(processes)]
    process = subprocess.Popen(command, cwd=folder)
    try:
        return process.wait(deadline.seconds_left)
    except subprocess.TimeoutExpired:
        process.send_signal(signal.SIGINT)
        try:
            process.wait(REPORT_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
        return None


def _read_report(report: Path) -> list[Verdict]:
    passed, failed, skipped = 0, [], defaultdict(list)
    for test in ElementTree.parse(report).iter("testcase"):
        if not (name := test.get("name")):  # The one that was interrupted.
            continue
        if reason := _why_skipped(test):
            skipped[reason].append(name)
        elif test.find("failure") is not None or test.find("error") is not None:
            failed.append(name)
        else:
            passed += 1
    verdicts = []
    if passed or failed:
        figure = f"{passed} passed, {len(failed)} failed"
        verdicts.append(Verdict(SUBJECT, "failed" if failed else "passed", figure, _some_of(failed)))
    if skipped:
        reasons = "; ".join(f"{reason} ({_some_of(names)})" for reason, names in skipped.items())
        figure = f"{sum(map(len, skipped.values()))} (tests or whole files)"
        verdicts.append(Verdict(f"{SUBJECT} not run", "skipped", figure, reasons))
    return verdicts


def _why_skipped(test: ElementTree.Element) -> str | None:
    """Nothing is installed for the check, so a test that needs an absent package is skipped rather than failed."""
    for detail in test:
        absent = re.search(r"(?m)^E +ModuleNotFoundError: No module named '(\w+)'", detail.text or "")
        if absent and absent[1] != "hotloop":
            return f"{absent[1]} is not installed"
        if detail.tag == "skipped":  # Only the text says why a whole file was skipped.
            whole_file = re.search(r"Skipped: (.*)['\"]\)", detail.text or "")
            return whole_file[1] if whole_file else detail.get("message") or "no reason given"
    return None


def _some_of(names: list[str]) -> str:
    more = f" and {len(names) - MOST_NAMES} more" if len(names) > MOST_NAMES else ""
    return ", ".join(names[:MOST_NAMES]) + more
