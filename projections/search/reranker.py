"""A second opinion on the best hits, from a cross-encoder that reads query and text together."""

import dataclasses
from collections.abc import Sequence

from mnemolog.projections.search import encoders
from mnemolog.projections.search.ranking import Hit
from mnemolog.projections.search.settings import SearchSettings
from mnemolog.streams.errors import InvalidInput

_WEIGHT = 0.25

_pool = encoders.new_pool("rerank")


async def rerank(settings: SearchSettings, query: str, hits: Sequence[Hit]) -> list[Hit]:
    """Its verdict is one more signal, since it sees no date, speaker or neighbouring turn."""
    if settings.reranker is None or not hits:
        return list(hits)
    encoder = await encoders.load(settings.reranker, settings.reranker_file, settings.timeout)
    judged = hits[: settings.rerank_depth]
    outputs = await encoders.spread(_pool, lambda hit: encoder.run(query, hit.text), judged, 4)
    if outputs[0].size != 1:
        raise InvalidInput(f"{settings.reranker} is no cross-encoder: it gives no single score")
    logits = [output.item() for output in outputs]
    # Counted from the worst, so that none sinks below the hits that were not judged.
    gains = [round(_WEIGHT * (logit - min(logits)), 4) for logit in logits]
    rescored = [
        dataclasses.replace(
            hit, score=round(hit.score + gain, 4), signals=hit.signals | {"reranker": gain}
        )
        for hit, gain in zip(judged, gains, strict=True)
    ]
    return [*sorted(rescored, key=lambda hit: -hit.score), *hits[len(judged) :]]
