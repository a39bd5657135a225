"""Our evictions against the fewest possible: `python -m benchmarks.evictions`. The judge explains its method."""

from tests.planner.minimum import compare

CLUSTERS = 2000


def main():
    results = [compare(seed) for seed in range(CLUSTERS)]
    ours, fewest = map(sum, zip(*results, strict=True))
    exact = sum(made == needed for made, needed in results)
    print(f"{ours} evictions where {fewest} suffice (+{ours / fewest - 1:.1%})")
    print(f"the fewest in {exact} of {CLUSTERS} clusters")


if __name__ == "__main__":
    main()
