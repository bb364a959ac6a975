"""What a campaign starts from: its labelled data, and its structures."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from ase import Atoms

from uqpot.active.config import Config
from uqpot.active.fixed_atoms import fixed_in
from uqpot.active.shape import is_ionic
from uqpot.active.store import Store
from uqpot.active.walkers.starts import Start, starts_from
from uqpot.errors import InputError
from uqpot.files import fingerprint
from uqpot.potentials.data.survey import cell_width, elements_of
from uqpot.potentials.terms.choice import is_polar
from uqpot.structures.formats.crystals.occupancy import is_disordered, sublattices
from uqpot.structures.labels import Frame, fingerprint_of
from uqpot.structures.readers import blaming, read_structures

# In Å. Narrow cells hide the forces of ions just beyond the cutoff.
_CELL_WIDTH, _IONIC_WIDTH = 7.0, 10.0
_CHEAP_WIDTH = 11.0  # for SevenNet, which sees far, and xtb, which has no k-points
_NEARLY = 0.85  # of the width of the data's cells, which may be strained copies of a structure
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
    frames = settings.read(config.data) if config.data else []
    given = [frame for frame in frames if _can_move(frame)] or frames
    if config.structures:
        found = read_structures(
            config.structures, settings.units, settings.type_map, disordered=True
        )
        given = [Frame(atoms, origin, None, None, None) for origin, atoms in found]
    elif config.vacancies or config.surfaces:
        raise InputError("`vacancies` and `surfaces` need `structures`: the crystals to cut.")
    for frame in given:
        _check(frame, config)

    began_bare = not frames or (store.n_rounds > 0 and not store.model_path(0).exists())
    labelled = [*frames, *(f for k in range(store.n_rounds) for f in store.labelled(k).values())]
    known = {s for a in (*(f.atoms for f in labelled), *store.picks(0).values()) for s in a.symbols}
    structures = [frame.atoms for frame in given]
    width = config.cell_width
    if width is None and began_bare:
        width = _usual_width(config, structures)
    elif width is None and config.structures:
        widest = max(cell_width(frame.atoms) for frame in frames)
        width = min(_usual_width(config, structures), _NEARLY * widest)
    polar = settings.charges == "auto" and settings.descriptor == "learned" and is_polar(structures)
    long = (polar or settings.charges is True) and config.cell_width != 0
    starts = starts_from(structures, width, config.vacancies, config.surfaces, long)
    moving = [Frame(start.atoms, "A structure", None, None, None) for start in starts]
    if known and (unknown := set(elements_of(moving)) - known):
        raise InputError(f"The data holds no {', '.join(sorted(unknown))}. Add frames that do.")
    for start in starts:  # They would pass for the labels of each frame that is made from it.
        for key in settings.label_keys.energy, settings.label_keys.stress:
            for atoms in filter(None, (start.atoms, start.unit)):
                atoms.info.pop(key, None)

    walkers = config.walkers
    if config.structures and "walkers" not in config.model_fields_set:
        walkers = min(max(walkers, len(starts)), _MOST_WALKERS)
    fingerprints = {"data": fingerprint_of(frames), "structures": _fingerprint_of_starts(given)}
    swaps = config.swaps if began_bare else bool(config.swaps)
    return Sources(frames, starts, walkers, swaps, elements_of([*labelled, *moving]), fingerprints)


def _can_move(frame: Frame) -> bool:
    with suppress(InputError):
        return not fixed_in(frame.atoms).all()
    return False


def _check(frame: Frame, config: Config) -> None:
    if not len(frame.atoms):
        raise InputError(f"{frame.origin} has no atoms.")
    if not frame.atoms.pbc.all() and config.pressures != [None]:
        raise InputError("A pressure needs structures that are periodic in all directions.")
    with blaming(frame.origin):
        if fixed_in(frame.atoms).all():
            raise InputError("all its atoms are fixed. Give `structures` in which some can move.")


def _usual_width(config: Config, structures: Sequence[Atoms]) -> float:
    if config.labeller in ("sevennet", "xtb"):
        return _CHEAP_WIDTH
    return _IONIC_WIDTH if any(map(is_ionic, structures)) else _CELL_WIDTH


def _fingerprint_of_starts(given: Sequence[Frame]) -> str:
    """With the fixed atoms, masses and occupancies, of any structure that states them."""
    stated: list[object] = []
    for atoms in (frame.atoms for frame in given):
        if atoms.constraints or atoms.has("masses") or is_disordered(atoms):
            stated += fixed_in(atoms), atoms.get_masses(), [*map(str, sublattices(atoms))]
    return fingerprint(fingerprint_of(given), *stated) if stated else fingerprint_of(given)
