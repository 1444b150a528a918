"""The answers so far, on the coordinator's disk. A resumed run replays them instead of asking.

The folder holds checkpoint.json, and a file for each answered request, named by its digest.
"""

import io
import json
import zipfile
from collections.abc import Mapping
from contextlib import ExitStack
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from fedcd.federation.plan import Answers
from fedcd.study.errors import InputError, ProtocolError
from fedcd.study.paths import write_atomically
from fedcd.study.settings import Declared
from fedcd.study.study_file import Study
from fedcd.study.text import at_sites, listing
from fedcd.study.version import VERSION
from fedcd.sums.request import Request
from fedcd.sums.wire import decode, encode, packet_digest

MANIFEST = "checkpoint.json"
_START_AGAIN = "Restore that to resume, or start again with --overwrite."


def discard(folder: Path) -> None:
    """Delete a checkpoint's own files, and the folder if nothing else is in it."""
    for path in (*folder.glob("answers-*.npz"), folder / MANIFEST, folder / "lock"):
        path.unlink(missing_ok=True)
    if folder.is_dir() and not any(folder.iterdir()):
        folder.rmdir()


class Checkpoint:
    def __init__(self, folder: Path, study: Study, settings: Declared) -> None:
        """Open or start a checkpoint. One made with another study or settings is refused."""
        self.folder = folder
        self._manifest: dict[str, Any] = {
            "release": VERSION,
            "study": study.model_dump(mode="json", exclude_defaults=True),
            "settings": settings.model_dump(mode="json", exclude_defaults=True),
        }
        self.run: str | None = None
        """The name of the private run that this resumes."""
        self._lock = ExitStack()
        if (folder / MANIFEST).exists():
            self._adopt(folder / MANIFEST)

    def _adopt(self, path: Path) -> None:
        try:
            stored = json.loads(path.read_bytes())
            if (release := stored.get("release", "0.1.0")) != VERSION:
                raise InputError(
                    f"{self.folder} was made by fedcd {release}, and this is {VERSION}. It is left "
                    "as it is. Finish the run with that release, or start again with --overwrite."
                )
            changed = [
                f"{part}: {key}"
                for part in ("study", "settings")
                for key in sorted({*stored[part], *self._manifest[part]})
                if stored[part].get(key) != self._manifest[part].get(key)
            ]
            self._manifest["sites"] = dict(stored["sites"])
            self.run = stored.get("run")
        except InputError:
            raise
        except (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError):
            raise InputError(f"{path} is damaged. Start again with --overwrite.") from None
        if changed:
            raise InputError(
                f"{self.folder} was made with other settings ({listing(changed)}). {_START_AGAIN}"
            )

    def begin(self, fingerprints: Mapping[str, str]) -> None:
        """Take the folder for this run, unless the sites or their data differ from before."""
        before = self._manifest.setdefault("sites", dict(fingerprints))
        if strangers := sorted(before.keys() ^ fingerprints.keys()):
            raise InputError(
                f"The roster differs from the checkpoint's by {listing(strangers)}. {_START_AGAIN}"
            )
        if changed := [site for site in before if before[site] != fingerprints[site]]:
            raise InputError(
                f"{at_sites(changed)}: the data file or the policy changed since the checkpoint. "
                + _START_AGAIN
            )
        self.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        from filelock import FileLock  # Its import is slow, and most local runs need no lock.

        try:
            self._lock.enter_context(FileLock(self.folder / "lock", 0, thread_local=False))
        except TimeoutError:
            raise InputError(f"Another run is still using {self.folder}. Let it end.") from None

    def keep_run(self, name: str) -> None:
        """Store a private run's name before its first draw, so that a resume draws none twice."""
        self._manifest["run"] = name
        write_atomically({self.folder / MANIFEST: json.dumps(self._manifest, indent=2).encode()})

    def close(self) -> None:
        self._lock.close()

    def _path(self, request: Request) -> Path:
        return self.folder / f"answers-{packet_digest(encode(request)).hex()[:32]}.npz"

    def recall(self, request: Request) -> Answers | None:
        """The stored answers to a request. A damaged file is as good as none."""
        try:
            with np.load(self._path(request), allow_pickle=False) as stored:
                sums, sizes = stored["sums"], stored["sizes"].tolist()
                arrays = (stored[f"arr_{place}"] for place in range(sum(sizes)))
                answers = [
                    decode(list(islice(arrays, size)), request.answer_type) for size in sizes
                ]
        except (OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile, ProtocolError):
            return None
        by_site = {answer.site: answer for answer in answers}
        return Answers(by_site, sums, request) if sums.shape == (request.sums_size(),) else None

    def record(self, request: Request, answers: Answers) -> None:
        packets, content = [encode(answer) for answer in answers.by_site.values()], io.BytesIO()
        np.savez(content, *chain(*packets), sizes=list(map(len, packets)), sums=answers.sums)
        manifest = json.dumps(self._manifest, indent=2).encode()
        write_atomically(
            {self.folder / MANIFEST: manifest, self._path(request): content.getvalue()}
        )
