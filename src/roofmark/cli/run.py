from collections.abc import Iterator

from roofmark.core.case import Case, Planner, Target


def run() -> Planner:
    """Measure the roofs, then all four workloads."""
    from roofmark.workloads.compression import benchmark as compression
    from roofmark.workloads.elementwise import benchmark as elementwise
    from roofmark.workloads.embedding import benchmark as embedding
    from roofmark.workloads.peak import benchmark as peak
    from roofmark.workloads.sparse import benchmark as sparse

    def suite(target: Target) -> Iterator[Case]:
        yield from peak.plan(target, brief=True)
        for workload in (elementwise, embedding, sparse, compression):
            yield from workload.Sweep()(target)

    return suite
