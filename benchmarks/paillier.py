"""How long the trustees take to make a key, and what packing saves: `python -m benchmarks.paillier`."""

import argparse
import asyncio
import secrets
import statistics
import tempfile
import time
from pathlib import Path

from fedanon.core.outputs.statistics.calibration import calibrate
from fedanon.core.protocol.context import Context, Seating
from fedanon.core.protocol.memory import run_in_memory
from fedanon.core.release.load import release_from_toml
from fedanon.core.spec.release import Release
from fedanon.crypto.keygen import generate_key
from fedanon.crypto.paillier import KeyShare
from fedanon.scenarios.federation.caller import simulate

SITES = ("a", "b", "c")


def table_release(cells: int) -> Release:
    return release_from_toml(
        f"""
        name = "benchmark"
        columns.x = {{ role = "statistic", type = "number", min = 1, max = {cells - 1} }}
        [statistics]
        epsilon = 1.0
        sites_per_person = 1
        query = [{{ name = "table", kind = "count", by = ["x"] }}]
        """
    )


def key_seconds(bits: int) -> float:
    """Three trustee processes and the relay, under TLS on loopback: a first release, less one that finds the key."""
    with tempfile.TemporaryDirectory() as folder:
        source, state = Path(folder, "site.csv"), Path(folder, "state")
        source.write_text("x\n1\n")
        first, second = (
            simulate(
                table_release(cells),
                dict.fromkeys(SITES, source),
                Path(folder, str(cells)),
                state,
                four_seats=False,
                _key_bits=bits,
            )
            for cells in (3, 4)
        )
    return first.seconds - second.seconds


def round_trip(shares: list[KeyShare], plaintexts: list[list[int]]) -> list[int]:
    """Every site encrypts, the coordinator adds, and every trustee decrypts its part, one after another."""
    key = shares[0].public
    totals = [key.add(map(key.encrypt, column)) for column in zip(*plaintexts, strict=True)]
    roots = [key.root({share.seat: share.decrypt_part(total, share.seat) for share in shares}) for total in totals]
    plaintexts = list(map(key.plaintext, totals, roots))
    for _ in shares:
        key.require(totals, roots, plaintexts)
    return list(map(key.signed, plaintexts))


def compare_packing(cells: int, bits: int) -> None:
    async def make(ctx: Context) -> KeyShare | None:
        return await generate_key(ctx, bits) if ctx.me in SITES else None

    made = asyncio.run(run_in_memory(Seating(SITES, SITES, "coordinator"), make))
    shares = [share for share in made.values() if share is not None]
    calibration = calibrate(table_release(cells), len(SITES))
    packing, length = calibration.packing(bits), sum(noisy.counters for noisy in calibration.blocks)
    counters = [[secrets.randbelow(1000) - 100 for _ in range(length)] for _ in SITES]

    start = time.perf_counter()
    packed = packing.unpack(round_trip(shares, [packing.pack(own) for own in counters]))
    middle = time.perf_counter()
    single = round_trip(shares, counters)
    fast, slow = middle - start, time.perf_counter() - middle
    assert packed == single == [sum(column) for column in zip(*counters, strict=True)]
    print(f"\n{cells:,} cells, {len(SITES)} sites, {bits} bits   ciphertexts a site   seconds, all members on one core")
    print(f"{'packed':<34}{len(packing):>18,}{fast:>10.2f}")
    print(f"{'one counter a ciphertext':<34}{length:>18,}{slow:>10.2f}")
    print(f"packing is {slow / fast:.1f} times as fast")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bits", type=int, nargs="+", default=[2048, 3072], help="packing uses the first")
    parser.add_argument("--keys", type=int, default=9, help="keys to make at each length; 0 skips them")
    parser.add_argument("--cells", type=int, default=2000, help="0 skips packing")
    options = parser.parse_args()
    if options.keys:
        print(f"{'key bits':<10}{'keys':>6}{'median s':>10}{'least':>8}{'most':>8}")
        for bits in options.bits:
            times = [key_seconds(bits) for _ in range(options.keys)]
            print(f"{bits:<10}{len(times):>6}{statistics.median(times):>10.1f}{min(times):>8.1f}{max(times):>8.1f}")
    if options.cells:
        compare_packing(options.cells, options.bits[0])


if __name__ == "__main__":
    main()
