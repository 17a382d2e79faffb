"""What has been learnt about a card, kept between starts. Losing it costs only the time to learn it again."""

import hashlib
import json
import logging
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

from vox_tts.utils import files
from vox_tts.voxcpm.config import ModelConfig
from vox_tts.voxcpm.kernels.cards import Card
from vox_tts.voxcpm.kernels.cases import Case
from vox_tts.voxcpm.kernels.tiles import Plan, shapes

logger = logging.getLogger(__name__)


def path_for(kind: str, *key: object) -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()
    return home / "vox-tts" / f"{kind}-{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}.json"


def write(path: Path, document: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with files.writing(path) as file:
        file.write(json.dumps(document, indent=1).encode())


def tiles_path(card: Card) -> Path:
    return path_for("tiles", card)


def save_tiles(card: Card, plan: Plan) -> None:
    cases = {str(case): {name: tile and asdict(tile) for name, tile in tiles.items()} for case, tiles in plan.items()}
    write(tiles_path(card), {"card": card.name, "cases": cases})


def load_tiles(card: Card, config: ModelConfig, cases: list[Case]) -> Plan:
    """The tuner's tiles, for those of the cases that it has tuned on this card."""
    path = tiles_path(card)
    try:
        saved = json.loads(path.read_bytes())["cases"]
        tuned = {case: _parse(config, case, saved[str(case)]) for case in cases if str(case) in saved}
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, LookupError, TypeError) as error:
        logger.warning("Ignoring the tuned tiles in %s (%r). Run `vox-tts tune` again.", path, error)
        return {}
    logger.info("Using the tuned tiles in %s", path)
    return tuned


def _parse(config: ModelConfig, case: Case, saved: dict[str, Any]) -> dict[str, Any]:
    tiles = {}
    for name, shape in shapes(config, case).items():
        tiles[name] = None if saved[name] is None else shape.tile_type(**saved[name])
        if not shape.takes(tiles[name]):
            raise ValueError(f"{name} of {case} does not fit this model")
    return tiles
