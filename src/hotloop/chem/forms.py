"""Takes concentrations and inputs in the forms that users keep them in, and gives results back in the same."""

from __future__ import annotations

from typing import Any

from hotloop.chem.mechanism import Mechanism
from hotloop.chem.results import Result


class Form:
    def __init__(self, mechanism: Mechanism, conc: Any) -> None:
        self.conc = conc
        """An array whose last axis has the mechanism's species."""

    def aligned(self, value: Any) -> Any:
        """An input, as a value that broadcasts against the cells."""
        return value

    def restored(self, result: Result) -> Result:
        return result
