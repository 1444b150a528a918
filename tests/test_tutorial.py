"""The tutorial's commands run, and print what it shows."""

import os
import re
import subprocess
import sys
from pathlib import Path

from support import ROOT

STEP = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ |```).*\n)*)", re.MULTILINE)
"""A command, with any continued lines, and the output below it."""


def run_steps(commands, folder):
    (folder / "examples").symlink_to(ROOT / "examples")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    script = "".join(f"{command}\nprintf '\\0'\n" for command in commands)
    done = subprocess.run(
        ["bash", "-eo", "pipefail", "-c", script],
        cwd=folder,
        env={**os.environ, "PATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split("\0")[:-1]


def test_the_tutorial_shows_the_real_output(tmp_path):
    commands, shown = zip(*STEP.findall((ROOT / "docs" / "tutorial.md").read_text()), strict=True)
    assert len(commands) > 10
    for printed, expected in zip(run_steps(commands, tmp_path), shown, strict=True):
        assert printed == expected or (printed and expected == "...\n")
