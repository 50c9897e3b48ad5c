"""What came of one run of a model's code, put together from its output and its report."""

from dataclasses import dataclass, field

from codegem_jupyter.messages import JSONObject
from codegem_jupyter.processes.process import Ending
from codegem_jupyter.tools.python.report import MAX_TEXT
from codegem_jupyter.variables.tables import Mask, masked_start, masked_table, table_text


@dataclass
class Execution:
    """All text is masked."""

    ending: Ending
    output: str
    images: list[str] = field(default_factory=list)  # PNG, in base64
    displays: list[JSONObject] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)  # what was not copied, and why
    cures: list[str] = field(default_factory=list)
    modules: list[str] = field(default_factory=list)  # the libraries that it used

    def take_in(self, entry: JSONObject, mask: Mask) -> None:
        value = entry["value"]
        match entry["kind"]:
            case "table":
                table = masked_table(value, mask)
                self.displays.append({"table": table})
                self.output = self.output.replace(entry["place"], table_text(table))
            case "text":
                self.displays.append({"text": masked_start(value, MAX_TEXT, mask)})
            case "image":
                self.images.append(value)
            case "cures":
                self.cures += map(mask, value)
            case "modules":
                self.modules = value
