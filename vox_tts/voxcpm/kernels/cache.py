"""The files in which a card's verdict and tuned tiles are kept. Losing one costs only the time to make it again."""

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
from vox_tts.voxcpm.kernels.tiles import Plan, Tiles, shapes

logger = logging.getLogger(__name__)


def path_for(kind: str, *key: object) -> Path:
    """Return the file for one kind of result, named by a hash of all that the result depends on."""
    # Not platformdirs, which a bare GPU machine lacks. The kernels run only on Linux, where it gives the same.
    home = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()
    digest = hashlib.sha256(repr(key).encode()).hexdigest()[:16]
    return home / "vox-tts" / f"{kind}-{digest}.json"


def write(path: Path, document: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with files.writing(path) as file:
        file.write(json.dumps(document, indent=1).encode())


def tiles_path(card: Card) -> Path:
    return path_for("tiles", card)


def save_tiles(card: Card, plan: Plan) -> None:
    cases = {str(case): _to_json(tiles) for case, tiles in plan.items()}
    write(tiles_path(card), {"card": card.name, "cases": cases})


def load_tiles(card: Card, config: ModelConfig, cases: list[Case]) -> Plan:
    """Return the tuner's tiles, for those of the cases that it has tuned on this card."""
    path = tiles_path(card)
    try:
        saved = json.loads(path.read_bytes())["cases"]
        tuned = {case: _from_json(config, case, saved[str(case)]) for case in cases if str(case) in saved}
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, LookupError, TypeError) as error:
        logger.warning("Ignoring the tuned tiles in %s (%r). Run `vox-tts tune` again.", path, error)
        return {}
    logger.info("Using the tuned tiles in %s", path)
    return tuned


def _to_json(tiles: Tiles) -> dict[str, Any]:
    return {name: None if tile is None else asdict(tile) for name, tile in tiles.items()}


def _from_json(config: ModelConfig, case: Case, saved: dict[str, Any]) -> Tiles:
    tiles = {}
    for name, shape in shapes(config, case).items():
        fields = saved[name]
        tile = None if fields is None else shape.tile_type(**fields)
        if not shape.takes(tile):
            raise ValueError(f"{name} of {case} does not fit this model")
        tiles[name] = tile
    return tiles
