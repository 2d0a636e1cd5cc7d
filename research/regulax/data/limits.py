"""How large data may be. Anything larger is refused before it fills the memory."""

from regulax.errors import InputError

MAX_BYTES = 16 * 2**30
MAX_PIXELS = 150_000_000
MAX_SIDE = 4096
MAX_CHANNELS = 16


def check_bytes(size: int, what: str, advice: str = "Use fewer or smaller examples.") -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"{what} would take {size / 2**30:,.1f} GiB, past the limit of "
            f"{MAX_BYTES / 2**30:g} GiB. {advice}"
        )
