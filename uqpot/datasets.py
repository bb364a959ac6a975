"""Downloads public data sets from their authors, into the user's cache."""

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
_TUTORIAL = Path(__file__).parent / "tutorial"
_METALS, _BINARIES = ("Mo", "Nb", "Ta", "W"), ("MoTa", "MoW", "NbMo", "NbTa", "NbW", "TaW")
_WATER_SETS = ("0/set.000", "1/set.000", "1/set.001", "2/set.000", "3/set.000")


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


def _at(repository: str, commit: str, folder: str) -> str:
    return f"https://github.com/{repository}/raw/{commit}/{folder}/"


DATA_SETS = {
    "tutorial": DataSet(
        _TUTORIAL.as_uri(),
        lambda _: sorted(path.name for path in _TUTORIAL.glob("*.gz")),
        "uqpot's own calculations, with Quantum ESPRESSO 7.5 and a pseudopotential of PSlibrary.",
    ),
    "mlearn": DataSet(
        _at("materialsvirtuallab/mlearn", "a04d3b6ecaac47c27aa8f7e452c16a5c9a2a8cff", "data"),
        lambda _: [
            f"{element}/{part}.json"
            for element in ("Cu", "Ge", "Li", "Mo", "Ni", "Si")
            for part in ("training", "test")
        ],
        "Zuo et al., J. Phys. Chem. A 124, 731 (2020). BSD-3.",
        {"Mo/test.json": "68169e2927c2115daa2f504805fcb9548ee65daf2dd015428807ba92f8e13bb8"},
    ),
    "nbmotaw": DataSet(
        _at(
            "materialsvirtuallab/snap",
            "30b5f76cd086caf3a133f5930b3568b558798e57",
            "NbMoTaW/training",
        ),
        lambda _: [
            *(f"{m}_{kind}.json" for m in _METALS for kind in ("AIMD", "Elastic", "Surface")),
            *(f"{each}_SS.json" for each in _BINARIES),
            "Multinary_SQS.json",
            *(f"{each}_Test.json" for each in (*_METALS, *_BINARIES, "Multinary")),
        ],
        "Li et al., npj Comput. Mater. 6, 70 (2020). BSD-3.",
    ),
    "pbte": DataSet(
        _at(
            "brucefan1983/GPUMD",
            "d2dc3dce43a2aa492dbb32e3e1bbba64c27d3cc4",
            "examples/nep_potentials/PbTe/train",
        ),
        lambda _: ["train.xyz", "test.xyz", "nep.txt"],
        "Fan et al., Phys. Rev. B 104, 104309 (2021), and the GPUMD project. GPL-3.",
    ),
    "water": DataSet(
        _at("deepmodeling/deepmd-kit", "bc902daf74", "examples/water/data"),
        lambda _: [
            *(f"data_{k}/{name}.raw" for k in range(4) for name in ("type", "type_map")),
            *(
                f"data_{k}/{a}.npy"
                for k in _WATER_SETS
                for a in ("box", "coord", "energy", "force")
            ),
        ],
        "The examples of the DeePMD-kit project. LGPL-3.",
    ),
    "acac": DataSet(
        _at("davkovacs/BOTNet-datasets", "29e6d46731", "dataset_acac"),
        lambda _: ["train_300K.xyz", "test_MD_300K.xyz", "test_MD_600K.xyz"],
        "Batatia et al., arXiv:2206.07697. MIT.",
    ),
    "si-potentials": DataSet(
        _at(
            "materialsvirtuallab/maml",
            "3ba6154d1337beda67598ef415a2d10bb486008d",
            "mvl_models/pes/Si",
        ),
        lambda _: [
            "mtp.2020.01/fitted.mtp",
            *(f"nnp.2020.01/{name}" for name in ("input.nn", "scaling.data", "weights.014.data")),
        ],
        "Zuo et al., J. Phys. Chem. A 124, 731 (2020). BSD-3.",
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
