"""The Dockerfile and the Ray Serve config, as far as they can be checked without Docker or a GPU."""

import pkgutil
import socket
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import ray
import yaml
from ray import serve
from ray._private.node import Node
from ray.serve.schema import ServeDeploySchema

from vox_serving.cli import main
from vox_serving.replicas.deployments import application, share_of_cluster
from vox_serving.replicas.ray_internals import disable_dashboard
from vox_serving.service import MAX_SOCKETS
from vox_serving.settings import Settings
from vox_tts import LoadError

ROOT = Path(__file__).parents[2]


@pytest.fixture
def nodes(monkeypatch):
    """Each node's resources, as Ray would report them."""
    resources = [{"CPU": 16.0, "GPU": 2.0}]
    monkeypatch.setattr(ray, "nodes", lambda: [{"Alive": True, "Resources": each} for each in resources])
    return resources


def test_the_dockerfile_passes_its_linter():
    flags = ["--slow-checks", "off", "--fail-level", "warning", "--context", "."]  # the slow checks ask a registry
    tally = Path(sys.executable).with_name("tally")
    result = subprocess.run([tally, "lint", *flags, "Dockerfile"], cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


def test_a_variable_can_change_the_images_device():
    dockerfile = (ROOT / "Dockerfile").read_text()
    assert ("VOX_TTS_DEVICE=cuda" in dockerfile, "--device" in dockerfile) == (True, False)


def test_the_variables_of_a_kubernetes_service_named_vox_tts_change_nothing(monkeypatch):
    expected, link = Settings(), "tcp://10.0.0.1:80"
    for name, value in {"PORT": link, "PORT_80_TCP": link, "SERVICE_HOST": "10.0.0.1", "SERVICE_PORT": "80"}.items():
        monkeypatch.setenv(f"VOX_TTS_{name}", value)
    assert Settings() == expected


def test_the_images_context_holds_what_the_wheel_is_built_from():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    needed = {
        "pyproject.toml",
        project["project"]["readme"],
        *project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"],
    }
    assert needed <= {line[1:] for line in (ROOT / ".dockerignore").read_text().splitlines() if line.startswith("!")}


def test_the_serve_config_fits_rays_schema_and_builds(nodes, monkeypatch):
    monkeypatch.setenv("VOX_TTS_API_KEY", "sk-node")
    (config,) = ServeDeploySchema.model_validate(yaml.safe_load((ROOT / "deploy/serve.yaml").read_text())).applications
    build = pkgutil.resolve_name(config.import_path)
    app = build(config.args | {"max_streams": 10, "max_queue": 5000})
    deployment = app._bound_deployment  # Ray has no public way to look inside an application
    assert (deployment.num_replicas, deployment.ray_actor_options["num_gpus"]) == (2, 1)
    assert deployment.max_ongoing_requests > 10 + 5000 + MAX_SOCKETS
    assert deployment.init_args[0].api_key.get_secret_value() == "sk-node"


def test_a_config_on_a_node_without_the_key_is_refused_unless_it_is_keyless(nodes, monkeypatch):
    monkeypatch.setenv("VOX_TTS_API_KEY", "")  # as a missing secret leaves it
    with pytest.raises(LoadError, match=r"VOX_TTS_API_KEY is not set .* keyless: true"):
        application({})
    assert isinstance(application({"keyless": True}), serve.Application)


def test_the_command_joins_no_cluster_without_a_key(monkeypatch, capsys):
    monkeypatch.delenv("VOX_TTS_API_KEY", raising=False)
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        assert main(["serve", "--ray-address", f"127.0.0.1:{unheard.getsockname()[1]}"]) == 1
    assert "pass --keyless" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["api_key", "port", "max_stream"])
def test_an_argument_that_would_leak_or_do_nothing_is_refused(nodes, name):
    with pytest.raises((LoadError, ValueError), match=name):
        application({name: "1"})


@pytest.mark.parametrize(
    ("cluster", "settings", "gpus", "cpus"),
    [
        ([{"CPU": 16, "GPU": 2}], {"replicas": 2}, 1, 1),
        ([{"CPU": 16, "GPU": 2}], {"replicas": 3, "device": "cpu"}, 0, 5),
        ([{"CPU": 16, "GPU": 2}], {"replicas": 2, "model": "piper"}, 0, 8),
        ([{"CPU": 2}], {"replicas": 3}, 0, 0.66),
        ([{}], {"replicas": 2, "device": "cuda"}, 1, 1),  # a head node, waiting for its autoscaler
    ],
)
def test_each_replica_gets_its_share(nodes, cluster, settings, gpus, cpus):
    nodes[:] = cluster
    assert share_of_cluster(Settings(**settings)) == {"num_gpus": gpus, "num_cpus": cpus}


def test_a_ray_whose_dashboard_cannot_be_kept_off_is_an_error(monkeypatch):
    monkeypatch.delattr(Node, "start_api_server")  # as a later release might
    with pytest.raises(LoadError, match="has no start_api_server"):
        disable_dashboard()


def test_replicas_cannot_all_have_one_gpu(nodes):
    with pytest.raises(LoadError, match="CUDA_VISIBLE_DEVICES"):
        share_of_cluster(Settings(replicas=2, device="cuda:1"))
