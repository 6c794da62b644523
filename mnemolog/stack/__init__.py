"""A real Kafka and Redis on this machine, with no Docker and no root."""
