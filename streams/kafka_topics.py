"""Creates our topics, checks them, and sets the pace at which Kafka cleans them."""

import asyncio
from collections.abc import Mapping

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from mnemolog.streams.errors import Incompatible
from mnemolog.streams.kafka_settings import KafkaSettings
from mnemolog.streams.log import BOARDS, DOORS, EPISODES, MEMORIES, THREADS, TOPICS, Pace

MAX_MESSAGE_BYTES = 32 * 2**20
MAX_DOOR_BYTES = 20 * 2**20
"""Small enough that whatever a door accepts fits in a dead letter."""
FILE_DELETE_DELAY_MS = 1000
HURRIED_LAG_MS = 500

_BOARD_LAG_MS = 600_000
_SET_ON_THE_TOPIC = 1
_BINDING = ("cleanup.policy", "message.timestamp.type", "retention.ms", "retention.bytes")
"""With other values for these, Kafka would drop data or keep what must go."""


def wanted_config(topic: str, pace: Pace) -> dict[str, str]:
    lag_ms = _BOARD_LAG_MS if topic in BOARDS else max(pace.compaction_lag_ms, HURRIED_LAG_MS)
    config: dict[str, object] = {
        "message.timestamp.type": "LogAppendTime",
        "segment.ms": lag_ms,
        "file.delete.delay.ms": FILE_DELETE_DELAY_MS,
        "unclean.leader.election.enable": "false",
    }
    if topic in DOORS:
        config |= {
            "cleanup.policy": "delete",
            "retention.ms": -1,
            "retention.bytes": -1,
            "max.message.bytes": MAX_DOOR_BYTES,
        }
    else:
        config |= {
            "cleanup.policy": "compact",
            "min.compaction.lag.ms": 0,
            "max.compaction.lag.ms": lag_ms,
            "delete.retention.ms": pace.tombstones_kept_ms,
            "max.message.bytes": MAX_MESSAGE_BYTES,
        }
    return {name: str(value) for name, value in config.items()}


class Topics:
    """aiokafka's admin calls return error codes instead of raising, so each answer is checked."""

    def __init__(self, admin: AIOKafkaAdminClient, settings: KafkaSettings) -> None:
        self._admin = admin
        self._settings = settings
        self._names = {settings.topic(topic): topic for topic in TOPICS}

    async def ensure(self, pace: Pace) -> dict[str, int]:
        """Create the missing topics, check all, and return their partition counts."""
        if missing := self._names.keys() - await self._admin.list_topics():
            await self._create(sorted(missing), pace)
        for name, (config, _) in (await self._configs()).items():
            wanted = wanted_config(self._names[name], pace)
            for setting in wanted.keys() & _BINDING:
                if config.get(setting) != wanted[setting]:
                    raise Incompatible(
                        f"topic {name} has {setting}={config.get(setting)}, and mnemolog needs "
                        f"{wanted[setting]}; change it with kafka-configs, or use another prefix"
                    )
        counts = {}
        for described in await self._admin.describe_topics(list(self._names)):
            _raise_for(described["error_code"], described["topic"])
            counts[self._names[described["topic"]]] = len(described["partitions"])
        return counts

    async def set_pace(self, pace: Pace) -> None:
        changed = []
        for name, (_, own) in (await self._configs()).items():
            # Altering resets whatever it leaves out, so the operator's own settings go along.
            merged = {**own, **wanted_config(self._names[name], pace)}
            if merged != own:
                changed.append(ConfigResource(ConfigResourceType.TOPIC, name, merged))
        for response in await self._admin.alter_configs(changed) if changed else ():
            for code, message, *_ in response.resources:
                _raise_for(code, message)

    async def retention_check_ms(self) -> int:
        """The longest that any broker waits before it deletes the segments of a trimmed door."""
        setting = "log.retention.check.interval.ms"
        brokers = (await self._admin.describe_cluster())["brokers"]
        resources = [
            ConfigResource(ConfigResourceType.BROKER, str(broker["node_id"]), {setting: None})
            for broker in brokers
        ]
        intervals = []
        for response in await self._admin.describe_configs(resources):
            for code, message, _, _, entries in response.resources:
                _raise_for(code, message)
                intervals += [int(value) for name, value, *_ in entries if name == setting]
        return max(intervals)

    async def _create(self, names: list[str], pace: Pace) -> None:
        brokers = len((await self._admin.describe_cluster())["brokers"])
        replication = self._settings.replication or min(3, brokers)
        durability = {"min.insync.replicas": str(replication // 2 + 1)}
        if replication == 1:
            durability["flush.messages"] = "1"  # a lone copy must reach the disk
        spread = (EPISODES, MEMORIES, THREADS)
        topics = [
            NewTopic(
                name,
                self._settings.partitions if self._names[name] in spread else 1,
                replication,
                topic_configs=wanted_config(self._names[name], pace) | durability,
            )
            for name in names
        ]
        for _, code, message, *_ in (await self._admin.create_topics(topics)).topic_errors:
            if code != errors.TopicAlreadyExistsError.errno:
                _raise_for(code, message)
        await asyncio.sleep(0.05)  # usually enough for the brokers to hear of them

    async def _configs(self) -> dict[str, tuple[Mapping[str, str], Mapping[str, str]]]:
        """For each topic: the settings in force, and those set on the topic itself."""
        resources = [ConfigResource(ConfigResourceType.TOPIC, name) for name in self._names]
        configs: dict[str, tuple[Mapping[str, str], Mapping[str, str]]] = {}
        for response in await self._admin.describe_configs(resources):
            for code, message, _, topic, entries in response.resources:
                _raise_for(code, message)
                configs[topic] = (
                    {name: value for name, value, *_ in entries},
                    {
                        n: value
                        for n, value, _, source, *_ in entries
                        if source == _SET_ON_THE_TOPIC
                    },
                )
        return configs


def _raise_for(code: int, message: str | None) -> None:
    if code:
        raise errors.for_code(code)(message or "")
