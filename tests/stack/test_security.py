"""A broker that demands TLS and SCRAM, and a Redis that demands a password."""

import pytest
import trustme
from cryptography.hazmat.primitives import serialization

from mnemolog import Unavailable
from mnemolog.stack.servers import KafkaServer, RedisServer, free_port
from tests.support.events import said, texts
from tests.support.sites import MNEMOLOG, spawn_until_ready

KAFKA_SECRET, REDIS_SECRET = "kafka-hunter2", "redis-hunter2"


@pytest.fixture
def guarded(tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    issued = authority.issue_cert("127.0.0.1")
    key = serialization.load_pem_private_key(issued.private_key_pem.bytes(), None).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    (tmp_path / "broker.pem").write_bytes(key + issued.cert_chain_pems[0].bytes())
    port, internal, controller = (f"127.0.0.1:{free_port()}" for _ in range(3))
    overrides = {
        "controller.quorum.voters": f"1@{controller}",
        "listeners": f"SASL_SSL://{port},PLAINTEXT://{internal},CONTROLLER://{controller}",
        "listener.security.protocol.map": (
            "SASL_SSL:SASL_SSL,PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT"
        ),
        "sasl.enabled.mechanisms": "SCRAM-SHA-512",
        "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": (
            "org.apache.kafka.common.security.scram.ScramLoginModule required;"
        ),
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": tmp_path / "broker.pem",
    }
    user = ["--add-scram", f"SCRAM-SHA-512=[name=agents,password={KAFKA_SECRET}]"]
    kafka = KafkaServer(tmp_path / "kafka", int(port.partition(":")[2]), overrides, None, user)
    redis = RedisServer(tmp_path / "redis", free_port(), "--requirepass", REDIS_SECRET)
    try:
        kafka.start()
        redis.start()
        yield {
            "kafka": {
                "bootstrap_servers": port,
                "partitions": 1,
                "security_protocol": "SASL_SSL",
                "ca_file": str(tmp_path / "ca.pem"),
                "username": "agents",
                "password": "${KAFKA_SECRET}",
            },
            "redis": {"url": f"redis://:${{REDIS_SECRET}}@127.0.0.1:{redis.port}/0"},
        }
    finally:
        kafka.stop()
        redis.stop()


def test_everything_works_over_tls_with_secrets_that_no_log_shows(
    guarded, new_site, monkeypatch, tmp_path
):
    monkeypatch.setenv("KAFKA_SECRET", KAFKA_SECRET)
    monkeypatch.setenv("REDIS_SECRET", REDIS_SECRET)
    site = new_site(working=False, **guarded)
    monkeypatch.setenv("MNEMOLOG_DEBUG", "1")
    with (tmp_path / "worker.log").open("w") as output:
        worker = spawn_until_ready(*MNEMOLOG, "worker", "--home", site.folder, stderr=output)
    try:
        memory = site.open()
        memory.sync(memory.append(said("hello")).position, timeout=120)
        assert texts(memory.recall("hello", user="minh")) == texts(
            memory.messages("thread-of-minh")
        )
        assert memory.status().warnings == []
        assert memory.forget(user="minh", wait=True, timeout=120).state == "erased"
    finally:
        worker.terminate()
        worker.communicate(timeout=60)
    logged = (tmp_path / "worker.log").read_text()
    assert (worker.returncode, "INFO" in logged, "hunter2" in logged) == (0, True, False)
    assert "minh" not in logged

    monkeypatch.setenv("KAFKA_SECRET", "wrong-hunter2")
    with pytest.raises(Unavailable, match="Kafka at") as refusal:
        site.open()
    assert "hunter2" not in str(refusal.value)
    monkeypatch.setenv("KAFKA_SECRET", KAFKA_SECRET)
    trustme.CA().cert_pem.write_to_path(tmp_path / "ca.pem")
    with pytest.raises(Unavailable, match="Kafka at"):
        site.open()
