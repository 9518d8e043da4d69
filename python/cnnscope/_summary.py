"""A model's layers with their costs and receptive fields."""

import json
import shutil
from functools import cached_property
from typing import Any

from . import _core, _html


class Summary:
    """What `Model.summary` returns. It shows itself as a table, in a terminal and in a notebook."""

    def __init__(self, core: _core.Summary) -> None:
        self._core = core

    @cached_property
    def data(self) -> dict[str, Any]:
        """Everything that `cnnscope summary --json` prints."""
        return dict(json.loads(self._core.json()))

    @property
    def params(self) -> int:
        """The whole model's parameters, as Keras counts them."""
        return int(self.data["params"])

    @property
    def macs(self) -> int:
        """The whole model's multiply-adds."""
        return int(self.data["macs"])

    @cached_property
    def layers(self) -> dict[str, dict[str, Any]]:
        """Each layer's record by name, in the model's order."""
        return {layer["name"]: layer for layer in self.data["layers"]}

    def csv(self) -> str:
        """The table as comma-separated values, one layer a row."""
        return self._core.csv()

    def __repr__(self) -> str:
        return self._core.text(shutil.get_terminal_size((120, 0)).columns).rstrip("\n")

    def _repr_html_(self) -> str:
        table = self._core.table()
        rows = _html.table(table.columns, table.rows, numbers=range(2, len(table.columns)))
        return _html.paragraph(table.heading) + rows + _html.paragraph(table.footing)
