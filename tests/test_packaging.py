"""What someone gets who installs Hotloop without a clone."""

import tomllib
from importlib.util import find_spec
from pathlib import Path

from devices import require

from hotloop import extras

ROOT = Path(__file__).parent.parent


def test_the_wheel_holds_every_file_of_the_package():
    """The builder leaves out whatever .gitignore names, such as a folder called `build`."""
    require(find_spec("hatchling"), "hatchling")
    from hatchling.builders.wheel import WheelBuilder

    files = [path for path in (ROOT / "src/hotloop").rglob("*") if path.is_file() and "__pycache__" not in path.parts]
    packed = {file.distribution_path for file in WheelBuilder(str(ROOT)).recurse_included_files()}
    assert packed == {path.relative_to(ROOT / "src").as_posix() for path in files}


def test_the_advice_names_the_packages_of_each_extra():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert set(declared) - set(extras.PACKAGES) == {"all", "dev", "bench"}
    for extra, packages in extras.PACKAGES.items():
        assert set(packages) == {requirement.partition(";")[0] for requirement in declared[extra]}
