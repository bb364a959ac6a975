"""What a campaign starts from: its labelled data, and its structures."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from ase import Atoms

from uqpot.active.config import Config
from uqpot.active.fixed_atoms import fixed_in
from uqpot.active.store import MAKER, TEACHER, Store
from uqpot.active.walkers.adsorbates import Adsorbed, adsorbate_named, is_slab, placed
from uqpot.active.walkers.first_frames import adsorbate_frames, first_frames, parted_frames
from uqpot.active.walkers.roster import Roster
from uqpot.active.walkers.starts import Start, bare, starts_from
from uqpot.errors import InputError
from uqpot.files import fingerprint
from uqpot.potentials.data.survey import cell_width, elements_of
from uqpot.potentials.terms.choice import is_polar
from uqpot.structures.formats.crystals.occupancy import is_disordered, sublattices
from uqpot.structures.labels import Frame, fingerprint_of
from uqpot.structures.readers import blaming, read_structures

_NEARLY = 0.85  # of the width of the data's cells, which may be strained copies of a structure
_FIRST_FRAMES, _FEWEST_FIRST, _FIRST_PER_START, _FIRST_TAUGHT = 12, 6, 3, 40
_MOST_WALKERS = 24  # that are started by default, to give each structure one


class Sources(NamedTuple):
    frames: list[Frame]
    starts: list[Start]
    roster: Roster
    swaps: bool | None  # None: only in alloys
    elements: tuple[str, ...]
    fingerprints: dict[str, str]
    structures: list[Atoms]  # as they were given
    adsorbates: list[Atoms]
    adsorbed: list[Adsorbed]  # each of which is also a start

    def first_frames(self, config: Config) -> list[Atoms]:
        """To be labelled before any model: with data, only for an adsorbate that it lacks."""
        if {*self.elements} <= {s for frame in self.frames for s in frame.atoms.symbols}:
            return []
        if config.budget < _FEWEST_FIRST:
            raise InputError(f"With no `data`, the budget must be at least {_FEWEST_FIRST}.")
        starts = [Start(each.atoms) for each in self.adsorbed] if self.frames else self.starts
        share, seed = max(config.budget // 2, _FEWEST_FIRST), config.seed
        plain = len(self.starts) - len(self.adsorbed)
        count = max(_FIRST_FRAMES, config.batch, _FIRST_PER_START * plain + len(self.adsorbed))
        frames = first_frames(starts, min(count, share), self.swaps, seed, config.max_atoms)
        frames += adsorbate_frames(self.adsorbates, self.adsorbed, seed)
        frames += parted_frames(starts, max(config.budget // 2 - len(frames), 0), seed)
        frames = frames[: config.budget]
        held = (
            each.symbols for each in (*frames, *(f.atoms for f in self.frames)) if len(each) > 1
        )
        if missing := set(self.elements).difference(*held):
            raise InputError(f"The first frames hold no {', '.join(missing)}. Raise the budget.")
        return frames

    def taught(self, config: Config) -> list[Atoms]:
        """What a teacher labels first: the structures and, if those are few, shaken starts."""
        stated = [bare(atoms) for atoms in self.structures if not is_disordered(atoms)]
        count, seed = max(_FIRST_TAUGHT - len(stated), 0), config.seed + 1
        shaken = first_frames(self.starts, count, self.swaps, seed, config.max_atoms)
        return [*stated, *shaken, *adsorbate_frames(self.adsorbates, self.adsorbed, seed)]


def read_sources(config: Config, store: Store) -> Sources:
    settings = config.settings
    frames = settings.read(config.data) if config.data else []
    for frame in (f for f in frames if str(f.atoms.info.get(MAKER)).startswith(TEACHER)):
        raise InputError(f"{frame.origin} has a teacher's labels. Move it to `structures`.")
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

    had_none = not (store.model_path(0).exists() or store.exploration(0).get("with_data"))
    began_bare = not frames or (store.n_rounds > 0 and had_none)
    labelled = [*frames, *(f for k in range(store.n_rounds) for f in store.labelled(k).values())]
    known = {s for a in (*(f.atoms for f in labelled), *store.picks(0).values()) for s in a.symbols}
    structures = [frame.atoms for frame in given]
    width = config.cell_width
    if width is None and began_bare:
        width = config.usual_width(structures)
    elif width is None and config.structures:
        widest = max(cell_width(frame.atoms) for frame in frames)
        width = min(config.usual_width(structures), _NEARLY * widest)
    polar = settings.charges == "auto" and settings.descriptor == "learned" and is_polar(structures)
    long = (polar or settings.charges is True) and config.cell_width != 0
    starts = starts_from(structures, width, config.vacancies, config.surfaces, long)
    moving = [Frame(start.atoms, "A structure", None, None, None) for start in starts]
    if known and (unknown := set(elements_of(moving)) - known):
        raise InputError(f"The data holds no {', '.join(sorted(unknown))}. Add frames that do.")
    adsorbates = [adsorbate_named(name, config.home) for name in config.adsorbates]
    adsorbed = _adsorbed(starts, adsorbates)
    starts += (Start(each.atoms) for each in adsorbed)
    moving += (Frame(atoms, "An adsorbate", None, None, None) for atoms in adsorbates)
    if store.n_rounds and (unknown := set(elements_of(moving)) - known):
        raise InputError(
            f"The labels so far hold no {', '.join(sorted(unknown))}. Name a new folder, and give "
            f"{store.labels} as its `data`."
        )
    for start in starts:  # They would pass for the labels of each frame that is made from it.
        for key in settings.label_keys.energy, settings.label_keys.stress:
            for atoms in filter(None, (start.atoms, start.unit)):
                atoms.info.pop(key, None)

    walkers = config.walkers
    if config.structures and "walkers" not in config.model_fields_set:
        walkers = min(max(walkers, len(starts)), _MOST_WALKERS)
    fingerprints = {"data": fingerprint_of(frames), "structures": _fingerprint_of_starts(given)}
    swaps = config.swaps if began_bare else bool(config.swaps)
    roster, elements = Roster(config, starts, adsorbed, walkers, swaps), [*labelled, *moving]
    stated = structures if config.structures else []
    return Sources(
        frames,
        starts,
        roster,
        swaps,
        elements_of(elements),
        fingerprints,
        stated,
        adsorbates,
        adsorbed,
    )


def _adsorbed(starts: Sequence[Start], adsorbates: Sequence[Atoms]) -> list[Adsorbed]:
    slabs = [start.atoms for start in starts if adsorbates and is_slab(start.atoms)]
    if adsorbates and not slabs:
        raise InputError("`adsorbates` need a slab. Give one in `structures`, or `surfaces: true`.")
    return [each for slab in slabs for own in adsorbates for each in placed(slab, own)]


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


def _fingerprint_of_starts(given: Sequence[Frame]) -> str:
    """With the fixed atoms, masses and occupancies, of any structure that states them."""
    stated: list[object] = []
    for atoms in (frame.atoms for frame in given):
        if atoms.constraints or atoms.has("masses") or is_disordered(atoms):
            stated += fixed_in(atoms), atoms.get_masses(), [*map(str, sublattices(atoms))]
    return fingerprint(fingerprint_of(given), *stated) if stated else fingerprint_of(given)
