"""What a campaign starts from: its labelled data, and its structures."""

from typing import NamedTuple

from uqpot.active.config import Config
from uqpot.active.starts import Start, bare, starts_from
from uqpot.active.store import Store
from uqpot.errors import InputError
from uqpot.potentials.data.survey import elements_of
from uqpot.structures.labels import Frame, fingerprint_of
from uqpot.structures.readers import read_frames, read_structures

_CELL_WIDTH, _SEVENNET_WIDTH = 7.0, 11.0  # Å. Its labels are cheap, and it sees far.
_MOST_WALKERS = 24  # that are started by default, to give each structure one


class Sources(NamedTuple):
    frames: list[Frame]
    starts: list[Start]
    walkers: int
    swaps: bool | None  # None: only in alloys
    elements: tuple[str, ...]
    fingerprints: dict[str, str]


def read_sources(config: Config, store: Store) -> Sources:
    settings = config.settings
    frames = read_frames(config.data, settings.label_keys, settings.units) if config.data else []
    given = frames
    if config.structures:
        found = read_structures(config.structures, settings.units)
        given = [Frame(atoms, origin, None, None, None) for origin, atoms in found]
    elif config.vacancies or config.surfaces:
        raise InputError("`vacancies` and `surfaces` need `structures`: the crystals to cut.")
    for frame in given:
        if not len(frame.atoms):
            raise InputError(f"{frame.origin} has no atoms.")
        if not frame.atoms.pbc.all() and config.pressures != [None]:
            raise InputError("A pressure needs structures that are periodic in all directions.")

    began_bare = not frames or (store.n_rounds > 0 and not store.model_path(0).exists())
    labelled = [*frames, *(f for k in range(store.n_rounds) for f in store.labelled(k).values())]
    known = {s for a in (*(f.atoms for f in labelled), *store.picks(0).values()) for s in a.symbols}
    if known and (unknown := set(elements_of(given)) - known):
        raise InputError(f"The data holds no {', '.join(sorted(unknown))}. Add frames that do.")
    usual = _SEVENNET_WIDTH if config.labeller == "sevennet" else _CELL_WIDTH
    width = usual if config.cell_width is None and began_bare else config.cell_width
    structures = [bare(frame.atoms) for frame in given]
    starts = starts_from(structures, width, config.vacancies, config.surfaces)

    walkers = config.walkers
    if config.structures and "walkers" not in config.model_fields_set:
        walkers = min(max(walkers, len(starts)), _MOST_WALKERS)
    fingerprints = {"data": fingerprint_of(frames), "structures": fingerprint_of(given)}
    swaps = config.swaps if began_bare else bool(config.swaps)
    return Sources(frames, starts, walkers, swaps, elements_of([*labelled, *given]), fingerprints)
