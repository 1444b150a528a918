"""What `flwr run .` would send to every site."""

import io
import shutil
import zipfile

from flwr.cli.build import build_fab_from_disk
from support import ROOT

PACKAGES = ("fedcd", "strategies", "simulations")


def test_the_bundle_holds_all_the_source_and_nothing_else(tmp_path):
    for package in PACKAGES:
        shutil.copytree(
            ROOT / package, tmp_path / package, ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in ("pyproject.toml", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, tmp_path)
    source = {
        p.relative_to(tmp_path).as_posix() for n in PACKAGES for p in (tmp_path / n).rglob("*.*")
    }
    source.remove("fedcd/py.typed")
    for stray in (
        "out/result.json",
        "fedcd/rows.json",
        "site.toml",
        "scratch.py",
        "out/fedcd/x.py",
    ):
        (tmp_path / stray).parent.mkdir(exist_ok=True)
        (tmp_path / stray).write_text("{}")
    shipped = zipfile.ZipFile(io.BytesIO(build_fab_from_disk(tmp_path))).namelist()
    assert set(shipped) == source | {"pyproject.toml", "LICENSE", ".info/CONTENT"}
