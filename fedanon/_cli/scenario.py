"""`fedanon scenario`: an attack, run without and with its defence."""

import importlib
import sys
import tempfile
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from fedanon._cli.local import parse_sites
from fedanon.core.errors import InputError

app = typer.Typer()


class Attack(StrEnum):
    INTERSECTION = "intersection"
    INSIDER = "insider"
    REPEAT_VISITS = "repeat-visits"
    SEQUENTIAL = "sequential"
    TRAIL = "trail"
    JOIN = "join"
    STAYERS = "stayers"
    LAYER = "layer"
    REGISTER = "register"
    MATCHING = "matching"
    MINIMALITY = "minimality"
    ALTERED_TRUSTEE = "altered-trustee"
    ALTERED_LINKER = "altered-linker"
    FALSE_COUNTS = "false-counts"
    DIFFERENCING = "differencing"


@app.command()
def scenario(
    name: Annotated[Attack, typer.Argument(metavar="NAME", help=f"One of: {', '.join(Attack)}.")],
    release: Annotated[
        Path | None, typer.Argument(help="Your release file. Without it, hospitals are generated.")
    ] = None,
    site: Annotated[list[str] | None, typer.Option(metavar="NAME=SOURCE", help="A site's data; once for each.")] = None,
) -> None:
    """Show how far an attack gets without and with its defence. Nothing is published, and no real ledger is touched."""
    from fedanon.core.release.load import load_release
    from fedanon.scenarios.attacks.stage import Stage

    if (release is None) != (not site):
        raise InputError("Give both a release file and --site NAME=SOURCE for each site, or neither.")
    if release and name in (Attack.MATCHING, Attack.DIFFERENCING):
        raise InputError("This scenario must know who is who, so it runs only on generated hospitals. Give no files.")
    attack = importlib.import_module(f"fedanon.scenarios.attacks.{name.name.lower()}").attack
    if name is Attack.DIFFERENCING:  # it needs no view
        print(f"Running {name} on 3 generated sites", file=sys.stderr)
        print(attack())
        return
    with tempfile.TemporaryDirectory(prefix="fedanon-") as folder:
        path, sources = (release, parse_sites(site or [])) if release else _generated(name, Path(folder))
        stage = Stage.read(load_release(path), sources)
        print(f"Running {name} on {len(sources)} {'' if release else 'generated '}sites", file=sys.stderr)
        print(attack(stage))


def _generated(name: Attack, folder: Path) -> tuple[Path, dict[str, Path]]:
    """Hospitals that give the attack something to work on."""
    from fedanon.scenarios.hospitals import write_demo, write_referrals, write_residents, write_uneven
    from fedanon.scenarios.registers import write_registers

    match name:
        case Attack.MINIMALITY:  # ℓ must bind, and among 22 diagnoses it hardly does
            return write_demo(folder, yes_or_no=True)
        case Attack.SEQUENTIAL:  # fewer patients, as it makes 13 views
            return write_demo(folder, 1500)
        case Attack.TRAIL | Attack.JOIN:  # values must differ enough to tell persons apart
            return write_referrals(folder)
        case Attack.LAYER:
            return write_uneven(folder)
        case Attack.REGISTER:
            return write_residents(folder)
        case Attack.MATCHING:
            return write_registers(folder)
        case Attack.ALTERED_TRUSTEE | Attack.ALTERED_LINKER | Attack.FALSE_COUNTS:  # these make very many classes
            return write_demo(folder, 900)
    return write_demo(folder)
