"""The package works when installed away from the checkout, from a wheel or from a git URL."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
IMPORT = """
import pathlib, sys, torch, pyg_ggae
package = pathlib.Path(pyg_ggae.__file__).parent
assert package.parent == pathlib.Path(sys.argv[1]) and (package / "py.typed").exists()
assert not {"matplotlib", "scipy.sparse", "scipy.spatial", "scipy.stats"} & set(sys.modules)
"""
FIRST_USE = """
data = pyg_ggae.datasets.SwissRoll(1500)[0]
z = pyg_ggae.embed(data, steps=150, method="encoder").z
assert pyg_ggae.metrics.evaluate(z, data, num_sources=50)["spearman"] > 0.8
"""


def run(*command, **options):
    return subprocess.run([str(word) for word in command], check=True, **options)


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_installs_and_runs(route, tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(ROOT / "pyg_ggae", source / "pyg_ggae", ignore=shutil.ignore_patterns("__pyc*"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    pip = [sys.executable, "-m", "pip"]
    offline = ["--no-deps", "--no-build-isolation", "--no-index"]
    if route == "wheel":
        run(*pip, "wheel", *offline, "--wheel-dir", tmp_path, source)
        (package,) = tmp_path.glob("*.whl")
    else:
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        for words in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Test"]):
            run("git", *identity, *words, cwd=source)
        package = f"git+{source.as_uri()}"
    run(*pip, "install", *offline, "--target", site, package)
    script = IMPORT + FIRST_USE * (route == "wheel")  # which compiles, and so takes its time
    env = {**os.environ, "PYTHONPATH": str(site)}
    done = run(sys.executable, "-c", script, site, cwd=tmp_path, env=env, stderr=subprocess.PIPE)
    assert done.stderr.count(b"pyg_ggae: compiling") == (route == "wheel")


def test_an_edit_to_another_file_reaches_a_cached_function(tmp_path):
    package = tmp_path / "pyg_ggae"
    package.mkdir()
    shutil.copy(ROOT / "pyg_ggae" / "_jit.py", package)
    (package / "loop.py").write_text(
        "from pyg_ggae._jit import compiled\nfrom pyg_ggae.constant import VALUE\n"
        "@compiled\ndef read():\n    return VALUE\nprint(read())"
    )
    (package / "__init__.py").touch()
    for value, compiles in ((1, True), (1, False), (22, True)):
        (package / "constant.py").write_text(f"VALUE = {value}")
        done = run(sys.executable, "-c", "import pyg_ggae.loop", cwd=tmp_path, capture_output=True)
        assert (int(done.stdout), b"compiling" in done.stderr) == (value, compiles)
    assert len(list(package.rglob("*.nbi"))) == 1
