"""Runs every Python snippet of the manual, after the first on its page, which sets the scene.

A comment behind a ``print`` is a claim about its output: the exact text, or after "about" its
numbers to within 5%.
"""

import inspect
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


def numbers(text):
    return [float(number) for number in re.findall(r"-?\d+\.?\d*(?:e-?\d+)?", text)]


def run_and_check(code):
    printed = {}

    def record(value):
        printed[inspect.currentframe().f_back.f_lineno] = str(value)

    names = {"print": record}
    exec(code, names)
    for number, line in enumerate(code.splitlines(), 1):
        if claim := re.fullmatch(r"\s*print\(.*\)  # (about )?(.*)", line):
            if claim[1]:
                assert numbers(printed[number]) == pytest.approx(numbers(claim[2]), rel=0.05), line
            else:
                assert printed[number] == claim[2]
    return names


@pytest.mark.parametrize("code", list(snippets()))
def test_snippet(code, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    for name in re.findall(r'Planetoid\("data/Planetoid", "(\w+)"', code):
        folder = request.getfixturevalue("real")(f"Planetoid/{name}/raw").parent
        (tmp_path / "data" / "Planetoid").mkdir(parents=True)
        (tmp_path / "data" / "Planetoid" / name).symlink_to(folder.resolve())
    names = run_and_check(code)
    if "loss" in names:
        assert torch.isfinite(names["loss"])
        assert names["loss"] != 0


@pytest.mark.parametrize("line", ["print(0.5)  # about 0.6", "print([1, 2])  # [2, 1]"])
def test_a_false_claim_is_caught(line):
    with pytest.raises(AssertionError):
        run_and_check(line)
