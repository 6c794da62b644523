"""The sections of mnemolog.toml that projections read."""

from mnemolog.projections.items.settings import StoreSettings
from mnemolog.projections.models.settings import ModelSettings
from mnemolog.projections.pages.settings import PageSettings
from mnemolog.projections.procedural.settings import ProcedureSettings
from mnemolog.projections.search.settings import EmbedderSettings, SearchSettings
from mnemolog.projections.semantic.settings import FactSettings
from mnemolog.streams.sections import Section


class ProjectionSettings(Section):
    embedder: EmbedderSettings = EmbedderSettings()
    search: SearchSettings = SearchSettings()
    model: ModelSettings | None = None
    facts: FactSettings = FactSettings()
    procedures: ProcedureSettings = ProcedureSettings()
    pages: PageSettings = PageSettings()
    store: StoreSettings = StoreSettings()
