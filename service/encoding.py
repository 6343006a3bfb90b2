"""Choosing the encoder for a source, and keeping features of different encoders apart."""

import ast
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ..core.errors import HemostreamError
from ..core.s3 import fetch
from ..data.crops import field_window_side
from ..data.ingest.bags import Encoder
from ..data.ingest.settings import DEFAULT_ENCODING, IngestSettings
from ..data.ingest.sources import Source
from ..ensemble.manifest import ENSEMBLE, classifier_in


def encoder_for(
    source: Source, settings: IngestSettings, stored: Mapping[str, Any] | None, samples: Iterable[str] = ()
) -> tuple[Encoder | None, dict[str, Any]]:
    """The encoder for `source`, if it has images, and its record. It must be the `stored` one, if there is one.

    Feature files may name their encoder, and those of `samples` are asked.
    """
    given: dict[str, Any] = {
        "name": settings.encoder,
        "weights": settings.weights,
        "image_size": settings.image_size,
        "views": settings.views,
        "feature_maps": settings.feature_maps or None,
        "arguments": {name: _typed(value) for name, value in settings.encoder_arguments.items()},
    }
    given = {key: value for key, value in given.items() if value}
    if settings.crop == "none" and settings.crop_side:
        raise HemostreamError("crop_side needs --crop cell.")
    if settings.crop == "none" or settings.crop_side:
        given["crop_side"] = settings.crop_side or 0
    encoder: Encoder | None = None
    if not source.has_images:
        if any(value for key, value in given.items() if key != "name"):
            raise HemostreamError(
                "The encoder's weights, arguments, size, views, maps and crop are for images. These are feature files."
            )
        record = {"name": settings.encoder or (stored["name"] if stored and not stored["hash"] else None), "hash": None}
        if maker := source.maker(samples) or (stored or {}).get("maker"):
            record["maker"] = maker
    elif stored and "image_size" not in stored:
        raise HemostreamError(f"These are images, but the features so far came from {describe(stored)}.")
    elif folder := _ensemble_folder(given, stored):
        from ..ensemble.classifier import CellClassifier

        encoder = CellClassifier(folder, settings.precision)
        record = encoder.record
    else:
        from ..data.encoders import TimmEncoder

        if not stored and "crop_side" not in given:
            given["crop_side"] = field_window_side(path for paths in source.files.values() for path in paths)
        start = stored or {"image_size": None, "arguments": {}}
        encoding = {key: start.get(key, usual) for key, usual in DEFAULT_ENCODING.items()} | given
        encoder = TimmEncoder(**encoding, precision=settings.precision)
        record = encoder.record
    if stored:
        require_same_encoder(stored, record)
        if "resized_hash" in record:  # Models in format 1 know the cohort by the one that it had then.
            record = record | {"resized_hash": stored.get("resized_hash", stored["hash"])}
    return encoder, record


def _typed(value: Any) -> Any:
    """From the command line every value is text."""
    try:
        return ast.literal_eval(value.title() if value in ("true", "false") else value)
    except SyntaxError, ValueError:
        return value


def _ensemble_folder(given: Mapping[str, Any], stored: Mapping[str, Any] | None) -> Path | None:
    """The ensemble that `encoder` names, or else that made the `stored` features."""
    wanted = {**(stored or {}), **given}
    by_record = wanted.get("name") == ENSEMBLE
    place = wanted.get("weights" if by_record else "name")
    folder = classifier_in(fetch(place)) if place else None
    if by_record and not folder:
        raise HemostreamError(f"There is no ensemble at {place}. If it has moved, give its folder with --weights.")
    if folder and given.keys() & {"image_size", "views", "feature_maps", "crop_side", "arguments"}:
        raise HemostreamError(
            "An ensemble brings its own crop. Leave out image_size, views, feature_maps and the crop."
        )
    return folder


def require_same_encoder(expected: Mapping[str, Any], found: Mapping[str, Any]) -> None:
    """Our own encoders are told apart by their hash. Feature files have only names: the user's, and their own."""
    if expected["hash"] or found["hash"]:
        same = bool(_hashes(expected) & _hashes(found))
    else:
        makers = {record["maker"] for record in (expected, found) if "maker" in record}
        same = expected["name"] == found["name"] and len(makers) < 2
    if not same:
        message = f"These features come from {describe(found)}, and must come from {describe(expected)}."
        side = expected.get("crop_side")
        if side != found.get("crop_side"):
            message += f" Ingest the images with {f'--crop-side {side}' if side else '--crop none'}."
        raise HemostreamError(message)


def _hashes(record: Mapping[str, Any]) -> set[str]:
    return {record[key] for key in ("hash", "resized_hash") if record.get(key)}


def describe(record: Mapping[str, Any]) -> str:
    if not record["hash"]:
        names = dict.fromkeys(filter(None, (record["name"], record.get("maker"))))
        return f"feature files of {' by '.join(names) or 'an unnamed encoder'}"
    size = f" at {record['image_size']} px" if "image_size" in record else ""
    if "crop_side" in record:
        size += f", from a window of {record['crop_side']} px"
    return f"{record['name']}{size} (weights and preprocessing {record['hash'][:8]})"
