"""One seed from the user, and an unrelated one for each purpose."""

import hashlib

DEFAULT_SEED = 1


def derive_seed(seed: int, *purpose: object) -> int:
    return int.from_bytes(hashlib.sha256(repr((int(seed), *purpose)).encode()).digest()[:4], "big") // 2
