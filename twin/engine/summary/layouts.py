"""What a run says of its models' layouts: those that `auto` ranked, and groups that were split."""

import math
from collections.abc import Iterator

from twin.engine.summary.jobs import Outcomes
from twin.models.llm.memory import memory
from twin.models.llm.search import Timed
from twin.models.llm.segments import block_gpus
from twin.models.llm.step import compute_s
from twin.policies.placement.domains import Domains
from twin.policies.scheduling.admission import PreparedRun
from twin.results.summary import LayoutRanking, RankedLayout


def layout_rankings(prepared: PreparedRun, outcomes: Outcomes) -> list[LayoutRanking]:
    """List each ranking whose best layout a job ran with. Jobs with one profile share theirs."""
    found: dict[int, LayoutRanking] = {}
    for index, outcome in outcomes.items():
        job = prepared.jobs[index]
        for (gpus, _), ranking in (job.rankings or {}).items():
            if id(ranking) in found or not ranking or gpus != job.size_at_least(outcome.gpus):
                continue
            gpu = ranking[0].layout.gpu
            if gpu.name == outcome.gpu:
                found[id(ranking)] = LayoutRanking(
                    job=getattr(job.profile, "name", job.name),
                    gpus=gpus,
                    gpu=gpu.name,
                    gpu_memory_bytes=gpu.memory_bytes,
                    layouts=list(map(_ranked, ranking)),
                )
    return list(found.values())


def _ranked(timed: Timed) -> RankedLayout:
    layout = timed.layout
    return RankedLayout(
        step_s=timed.step_s,
        compute_s=compute_s(layout),
        memory_bytes=memory(layout).total_bytes,
        layout=layout.choices,
    )


def jobs_with_split_groups(prepared: PreparedRun, outcomes: Outcomes) -> Iterator[int]:
    """Yield the jobs whose last attempt had groups across more NVLink domains than they need."""
    routes = prepared.planner.routes
    domains = Domains(routes, prepared.placer)
    for job, outcome in outcomes.items():
        if not (outcome.layout and outcome.reach and outcome.reach.outlets):
            continue
        kind = next(kind for kind in prepared.site.kinds if kind.gpu.base == outcome.gpu)
        segment = max(domains.segments(outcome.layout, kind), default=1)
        block = block_gpus(outcome.layout)
        if any(host.inside % math.gcd(segment, block) for host in outcome.reach.outlets):
            yield job
