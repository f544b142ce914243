import pytest

from tests.k8s.api_server import api_server
from tests.k8s.manifests import OVERLAYS, build
from tests.k8s.programs import K8S
from tests.k8s.traffic import Traffic


@pytest.fixture(params=OVERLAYS)
def overlay(request):
    return build(request.param)


@pytest.fixture(scope="package")
def cluster(tmp_path_factory):
    with api_server(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.kubectl("apply", "-f", K8S / "base/namespace.yaml")
        yield cluster


@pytest.fixture
def traffic(cluster):
    with Traffic(cluster) as traffic:
        yield traffic
