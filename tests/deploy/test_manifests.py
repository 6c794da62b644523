"""No container is run here. The files are checked by their own tools, and against the product."""

import json
import re
import subprocess
from pathlib import Path

import httpx
import kubernetes_validate
import pytest
import yaml

from mnemolog.cli import cli
from mnemolog.settings import read_settings
from mnemolog.stack import programs
from mnemolog.stack.servers import free_port
from tests.support.sites import MNEMOLOG, spawn_until_ready

DEPLOY = Path(__file__).parents[2] / "deploy"
RULES = yaml.safe_load((DEPLOY / "prometheus/alerts.yaml").read_text())["groups"][0]["rules"]


def options_of(arguments):
    """Fails on a command or a flag that the product lacks."""
    return cli.commands[arguments[0]].make_context(arguments[0], arguments[1:]).params


def manifests():
    names = yaml.safe_load((DEPLOY / "kubernetes/kustomization.yaml").read_text())["resources"]
    texts = ((DEPLOY / "kubernetes" / name).read_text() for name in names)
    return [manifest for text in texts for manifest in yaml.safe_load_all(text)]


def test_the_compose_file_is_valid_and_probes_the_ports_that_it_opens():
    arguments = ("-f", DEPLOY / "compose.yaml", "config", "--format", "json")
    compose = programs.from_conda_forge("docker-compose", ">=2") / "bin/docker-compose"
    services = json.loads(subprocess.check_output([compose, *arguments], timeout=120))["services"]
    for name in ("worker", "server"):
        port = options_of(services[name]["command"])["port"]
        assert f":{port}/readyz" in services[name]["healthcheck"]["test"][-1]
    address = read_settings(DEPLOY / "mnemolog.toml").kafka.bootstrap_servers
    assert services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"].endswith(f"//{address}")


def test_the_image_runs_a_real_command():
    command = re.search(r"^CMD (.*)", (DEPLOY / "Dockerfile").read_text(), re.MULTILINE)[1]
    assert options_of(json.loads(command))["host"] == "0.0.0.0"


@pytest.mark.parametrize(
    "manifest", manifests(), ids=lambda m: f"{m['kind']}-{m['metadata']['name']}"
)
def test_a_manifest_fits_the_kubernetes_schema(manifest):
    kubernetes_validate.validate(manifest, "1.33", strict=True)
    for container in manifest["spec"].get("template", {}).get("spec", {}).get("containers", ()):
        if container["image"] == "mnemolog":
            assert options_of(container["args"])["port"] == container["ports"][0]["containerPort"]


def test_the_kubernetes_settings_load_with_the_documented_secret(monkeypatch):
    manual = (DEPLOY.parent / "docs/operations.md").read_text()
    for name in re.findall(r"--from-literal=(\w+)=", manual):
        monkeypatch.setenv(name, "dummy")
    assert read_settings(DEPLOY / "kubernetes/mnemolog.toml").kafka.uses_tls


def test_a_worker_answers_the_probes_and_has_the_metrics_that_alerts_use(new_site):
    site, port = new_site("cluster", working=False), free_port()
    site.worker = spawn_until_ready(*MNEMOLOG, "worker", "--home", site.folder, "--port", port)
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as client:
        assert [client.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 200]
        served = set(re.findall(r"# TYPE (\w+)", client.get("/metrics").text))
    assert {name for rule in RULES for name in re.findall(r"mnemolog_\w+", rule["expr"])} <= served
