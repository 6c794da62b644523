import secrets

import pytest

from mnemolog.streams.kafka_log import KafkaLog
from mnemolog.streams.kafka_settings import KafkaSettings
from mnemolog.streams.log import Pace


@pytest.fixture
def kafka_settings(servers):
    prefix = f"streams-{secrets.token_hex(4)}"
    return KafkaSettings(bootstrap_servers=servers.kafka.address, prefix=prefix, partitions=1)


@pytest.fixture
async def kafka_log(kafka_settings):
    log = await KafkaLog.open(
        kafka_settings, Pace(compaction_lag_ms=500, tombstones_kept_ms=600_000)
    )
    yield log
    await log.close()
