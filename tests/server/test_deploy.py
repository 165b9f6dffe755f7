"""The parts of configs/deploy that must agree with the code, and with each other."""

import re
import subprocess

import yaml

from antiphon.config import load_settings
from antiphon_app.cli.main import build_parser
from tests.exports.test_prometheus import samples
from tests.server.clients import fetch
from tests.server.proxy import DEPLOY, program
from tests.support.server import running_server


def settings_of(arguments, environment):
    return load_settings(build_parser().parse_args(arguments).config, environ=environment)


def manifests():
    listed = yaml.safe_load((DEPLOY / "kubernetes/kustomization.yaml").read_text())["resources"]
    found = [
        each for name in listed for each in yaml.safe_load_all((DEPLOY / "kubernetes" / name).read_text())
    ]
    return {(each["kind"], each["metadata"]["name"]): each["spec"] for each in found}


def test_the_alerts_fire_when_they_should():
    command = [program("promtool"), "test", "rules", DEPLOY / "alerts_test.yml"]
    tested = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert tested.returncode == 0, tested.stderr


async def test_the_alerts_and_the_autoscaler_read_series_that_a_new_server_has():
    async with running_server() as server:
        series = samples(await (await fetch(f"{server.http_url}/metrics")).text())
    (scaled_on,) = manifests()["HorizontalPodAutoscaler", "antiphon"]["metrics"]
    rules = yaml.safe_load((DEPLOY / "alerts.yml").read_text())["groups"][0]["rules"]
    expressions = " ".join([scaled_on["pods"]["metric"]["name"], *(rule["expr"] for rule in rules)])
    read = re.findall(r'(antiphon_\w+)(?:\{\w+="(\w+)"})?', expressions)
    assert len(read) > len(rules)
    for name, label in read:
        assert (name, label) in series if label else any(key[0] == name for key in series), name


def test_the_image_is_built_from_files_that_exist_and_drains_before_docker_kills_it():
    dockerfile = (DEPLOY / "Dockerfile").read_text()
    copied = [name for line in re.findall(r"^COPY ([^-].*) \S+$", dockerfile, re.M) for name in line.split()]
    assert "pyproject.toml" in copied
    for name in copied:
        assert (DEPLOY.parents[1] / name).exists()
        assert f"!{name}" in (DEPLOY / "Dockerfile.dockerignore").read_text()
    settings = settings_of(["serve"], dict(re.findall(r"(ANTIPHON_\w+)=(\S+)", dockerfile)))
    assert 1 < settings.server.drain_s < 10


def test_compose_gives_its_gateways_real_settings_and_time_to_drain():
    services = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
    gateway = services["gateway-1"]
    environment = {name: re.sub(r"\$\{\w+:-}", "", value) for name, value in gateway["environment"].items()}
    settings = settings_of(gateway["command"], environment)
    assert settings.server.api_key
    assert settings.server.drain_s + 2 <= int(gateway["stop_grace_period"].removesuffix("s"))
    assert settings.llm.base_url == "http://vllm:8000/v1"
    assert all(
        f"${{{name}-" in (DEPLOY / "haproxy.cfg").read_text() for name in services["haproxy"]["environment"]
    )


def test_kubernetes_scales_before_a_gateway_is_full_and_gives_it_time_to_drain():
    pod = manifests()["Deployment", "antiphon"]["template"]["spec"]
    (container,) = pod["containers"]
    settings = settings_of(
        container["args"], {each["name"]: each.get("value", "x") for each in container["env"]}
    )
    (scaled_on,) = manifests()["HorizontalPodAutoscaler", "antiphon"]["metrics"]
    pause_s = int(container["lifecycle"]["preStop"]["exec"]["command"][-1])
    assert settings.server.api_key
    assert int(scaled_on["pods"]["target"]["averageValue"]) < settings.server.max_calls
    assert pause_s + settings.server.drain_s + 2 <= pod["terminationGracePeriodSeconds"]
