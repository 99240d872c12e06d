"""The folder of results."""

import csv
import json
from concurrent.futures import ThreadPoolExecutor
from os import PathLike
from pathlib import Path
from typing import Any

from hotloop.bioheat.result import Result
from hotloop.bioheat.volumes import Volume, write_volume
from hotloop.files import staged_folder


def save(
    result: Result, folder: str | PathLike[str], *, like: Volume | None = None, threads: int | None = None
) -> dict[str, Any]:
    """Write the volumes, picture, summary and probe histories, and return the summary.

    With `like`, the volumes keep that file's units and coordinate systems.
    """
    from hotloop.bioheat.picture import draw  # Matplotlib is slow to import.

    volumes = {
        "temperature.nii.gz": (result.temperature, "Final temperature, Celsius"),
        "peak.nii.gz": (result.peak, "Peak temperature, Celsius"),
        "cem43.nii.gz": (result.cem43, "Thermal dose, CEM43 minutes"),
    }
    # Compression releases the interpreter's lock, so it overlaps the drawing.
    with staged_folder(Path(folder)) as scratch, ThreadPoolExecutor(threads) as pool:
        jobs = [
            pool.submit(write_volume, scratch / name, data, description, result.grid, like)
            for name, (data, description) in volumes.items()
        ]
        summary = result.summary()
        text = json.dumps(summary, indent=2, ensure_ascii=False)
        (scratch / "summary.json").write_text(text + "\n", encoding="utf-8")
        if result.probes:
            _write_probes(scratch / "probes.csv", result)
        draw(result, summary).savefig(scratch / "slices.png")
        for job in jobs:
            job.result()
    return summary


def _write_probes(path: Path, result: Result) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["time_s", *(f"probe_{n + 1}_c" for n in range(len(result.probes)))])
        for time, *readings in zip(result.times, *(probe.temperature for probe in result.probes), strict=True):
            writer.writerow([f"{time:.12g}", *(f"{reading:.6f}" for reading in readings)])
