"""The [server] section."""

from pydantic import Field

from mnemolog.streams.sections import Section


class ServerSettings(Section):
    host: str = Field("127.0.0.1", min_length=1)
    port: int = Field(8420, ge=0, le=65535)
    max_body_bytes: int = Field(32 * 2**20, ge=1024)
    requests_per_second: int = Field(500, ge=1)
    """For each key, or each address that has none, in each process."""
