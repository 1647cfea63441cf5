"""Runs every Python snippet of the manual, after the first on its page, which sets the scene."""

import re
from pathlib import Path

import pytest
import torch

ROOT = Path(__file__).parents[1]
COMPILED = re.compile(r"(NeighborLoader|ClusterLoader|GraphSAINT\w+|ShaDow\w+)\(")


def snippets():
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]:
        blocks = re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
        for i, block in enumerate(blocks):
            marks = [pytest.mark.compiled] if COMPILED.search(block) else []
            code = blocks[0] + block if i else block
            yield pytest.param(code, id=f"{page.stem}-{i}", marks=marks)


@pytest.mark.parametrize("code", list(snippets()))
def test_snippet(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(code, names)
    if "loss" in names:
        assert torch.isfinite(names["loss"])
        assert names["loss"] != 0
