"""What adding and decrypting the sites' counters is expected to cost. It does not grow with the persons."""

from fedanon.core.outputs.cost import Cost, Scale
from fedanon.core.page.wording import duration

ROUNDS = 12
# One encryption or partial decryption at 2048 bits, which grows with the cube of the length.
_SECONDS_AT_2048 = 0.013
# Making a key of 2048 bits, on average. The candidates grow with the square of the length.
_KEY_SECONDS_AT_2048, _KEY_ROUNDS_AT_2048 = 2.4, 130


def total_cost(ciphertexts: int, scale: Scale) -> Cost:
    """One noisy sum, of so many ciphertexts from each site."""
    sites, length = scale.sites, scale.key_bits / 2048
    # The sites' own go to the coordinator, all of them and their sum to each trustee, and its part to every member.
    copies = sites + 3 * (sites + 1) + 3 * sites
    traffic = copies * ciphertexts * scale.key_bits / 4 + 400 * (sites + 1) ** 2
    key_seconds = _KEY_SECONDS_AT_2048 * length**4.5 + _KEY_ROUNDS_AT_2048 * length**2 * scale.round_trip
    return Cost(
        rounds=ROUNDS,
        traffic=traffic,
        computing=2 * ciphertexts * _SECONDS_AT_2048 * length**3 + 1e-6 * scale.persons,
        memory=2 * traffic + 100 * scale.persons,
        remarks=(
            f"A federation's first statistics also make its key. That is not counted here: it takes about "
            f"{duration(key_seconds)}, and by chance can take several times as long.",
        ),
    )
