"""The tests run the very commands that docs/deploying.md gives."""

import re

from containers import ROOT


def commands_with(words):
    """The one block of shell commands that has those words."""
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/deploying.md").read_text(), re.DOTALL)
    (block,) = (block for block in blocks if words in block)
    return block
