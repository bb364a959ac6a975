"""Downloads the public data sets of the two papers into the user's cache."""

import re
import shutil
from collections.abc import Callable, Iterator, Mapping
from http.client import HTTPException
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urljoin
from urllib.request import urlopen

import pooch
from platformdirs import user_cache_path

from uqpot.errors import InputError, unknown_name
from uqpot.optimisers.progress import Progress

_TIMEOUT = 60  # seconds of silence
_DEEPEST = 3  # folders below a listing
_MLEARN_COMMIT = "a04d3b6ecaac47c27aa8f7e452c16a5c9a2a8cff"


class DataSet(NamedTuple):
    source: str
    files: Callable[[str], list[str]]  # from the source's address to those below it
    credit: str
    checksums: Mapping[str, str] = {}  # SHA-256, of the files for which it is known


def _listed(address: str, depth: int = _DEEPEST) -> Iterator[str]:
    """The CSV files in a web server's listing of a folder, and in the folders below it."""
    with urlopen(address, timeout=_TIMEOUT) as response:
        links = re.findall(r"""href=["']([^"'?#]+)["']""", response.read().decode("latin-1"), re.I)
    for link in dict.fromkeys(urljoin(address, link) for link in links):
        below = link[len(address) :] if link.lower().startswith(address.lower()) else ""
        if below.endswith("/") and depth > 0:
            yield from (below + name for name in _listed(address + below, depth - 1))
        elif below.lower().endswith(".csv"):
            yield below


DATA_SETS = {
    "mlearn": DataSet(
        f"https://github.com/materialsvirtuallab/mlearn/raw/{_MLEARN_COMMIT}/data/",
        lambda _: [
            f"{element}/{part}.json"
            for element in ("Cu", "Ge", "Li", "Mo", "Ni", "Si")
            for part in ("training", "test")
        ],
        "Zuo et al., J. Phys. Chem. A 124, 731 (2020). BSD-3.",
        {"Mo/test.json": "68169e2927c2115daa2f504805fcb9548ee65daf2dd015428807ba92f8e13bb8"},
    ),
    "gap20": DataSet(
        "https://github.com/patrickwrowe/Carbon_GAP/raw/HEAD/",
        lambda _: ["Carbon_GAP_20_Training_Set.xyz"],
        "Rowe et al., J. Chem. Phys. 153, 034702 (2020). CC BY 4.0.",
    ),
    "chemcam": DataSet(
        "https://pds-geosciences.wustl.edu/msl/msl-m-chemcam-libs-4_5-rdr-v1/mslccm_1xxx/calib/",
        lambda source: list(_listed(source)),
        "The ChemCam team and NASA's Planetary Data System (Wiens et al. 2013; Clegg et al. 2017).",
    ),
}


def fetch(name: str, folder: Path | None = None, source: str | None = None) -> Path:
    """Files that are already there are kept, unless their checksum is wrong."""
    if name not in DATA_SETS:
        raise unknown_name("data set", name, DATA_SETS)
    folder = (folder or user_cache_path("uqpot") / "data" / name).resolve()
    source, progress = (source or DATA_SETS[name].source).rstrip("/") + "/", Progress()

    def steps(files: list[str]) -> Iterator[str]:
        for file in files:
            path = (folder / unquote(file)).resolve()
            if not path.is_relative_to(folder):
                raise ValueError(f"its listing names {file}, which lies outside the folder")
            checksum = DATA_SETS[name].checksums.get(file)
            pooch.retrieve(source + file, checksum, path.name, path.parent, downloader=_download)
            yield "downloaded"

    pooch.get_logger().setLevel("WARNING")  # The progress bar stands for its lines.
    try:
        if not (files := DATA_SETS[name].files(source)):
            raise ValueError("it lists no CSV files")
        progress.follow(name, steps(files), len(files))
    except (OSError, HTTPException, ValueError) as error:
        raise InputError(
            f"Cannot fetch {name} from {getattr(error, 'url', source)}: {error}. Run this again "
            "to go on, or name a mirror with --source."
        ) from None
    progress.say(f"Credit: {DATA_SETS[name].credit}")
    return folder


def _download(address: str, temporary: str, _: object) -> None:
    """pooch's own downloader would take an error page for data, where no checksum is known."""
    with urlopen(address, timeout=_TIMEOUT) as response:
        if response.headers.get_content_type() == "text/html":
            raise ValueError(f"{address} is a web page, not data")
        Path(temporary).unlink()  # pooch made it readable by its owner alone.
        with Path(temporary).open("xb") as file:
            shutil.copyfileobj(response, file)
            if file.tell() != int(response.headers.get("Content-Length", file.tell())):
                raise ValueError(f"{address} was cut short")
