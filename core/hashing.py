"""Chance that depends on names alone."""

import hashlib


def stable_uniform(*keys: object) -> float:
    """A uniform number in [0, 1) that depends on `keys` alone, and so on nothing drawn before it."""
    digest = hashlib.blake2b(repr(keys).encode(), digest_size=6).digest()
    return int.from_bytes(digest) / 2.0**48
