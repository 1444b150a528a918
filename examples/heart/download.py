"""Download the four hospitals' files of the UCI Heart Disease data, and verify their checksums."""

import argparse
import hashlib
import sys
import urllib.request
from pathlib import Path

ARCHIVE = "https://archive.ics.uci.edu/ml/machine-learning-databases/heart-disease"
SHA256 = {
    "cleveland": "a74b7efa387bc9d108d7d0115d831fe9b414b29ae7124f331b622b4efa0427c8",
    "hungarian": "d1ad108f785768cd3d7e82dc522e6f5a61eea93cccfb3a46ee8076f73fc3d796",
    "switzerland": "834a405ccf5b66ab4056bb77794adc8df0b7125186454c0a1d002d33c6c3b314",
    "va": "e7c93d8d0d2acdadfa4c5e8de768e2191e7f618b952e29623f1f0d5949ff6b8f",
}


def fetch(source: str, name: str) -> bytes:
    if "://" not in source:
        return Path(source, name).read_bytes()
    with urllib.request.urlopen(f"{source.rstrip('/')}/{name}", timeout=60) as response:
        return bytes(response.read())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--source", default=ARCHIVE, help="a mirror, or a folder with the files")
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "data")
    arguments = parser.parse_args()
    for site, checksum in SHA256.items():
        name, target = f"processed.{site}.data", arguments.out / f"{site}.data"
        if not target.exists() or hashlib.sha256(target.read_bytes()).hexdigest() != checksum:
            try:
                content = fetch(arguments.source, name)
            except OSError as error:
                sys.exit(f"Cannot get {name}: {error}. Get the files by hand, and pass --source.")
            if hashlib.sha256(content).hexdigest() != checksum:
                sys.exit(f"{name} has the wrong checksum and was not saved. Try another --source.")
            arguments.out.mkdir(parents=True, exist_ok=True)
            target.write_bytes(content)
        print(f"{target}: verified")


if __name__ == "__main__":
    main()
