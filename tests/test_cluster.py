"""What keeps a local Ray to this machine. No test here starts one."""

import pytest
import ray
from ray._private.node import Node

from uqpot import InputError, cluster


def test_a_ray_whose_api_server_cannot_be_left_out_is_not_started(monkeypatch):
    monkeypatch.setattr(ray, "init", lambda *_, **__: pytest.fail("Ray was started"))
    monkeypatch.delattr(Node, "start_api_server")
    with pytest.raises(InputError, match=r"^uqpot cannot keep Ray"), cluster.connected("local"):
        pass


def test_ray_is_left_as_it_was_after_a_failed_start(monkeypatch):
    before, during = Node.start_api_server, []

    def init(*_, **options):
        during.append((Node.start_api_server is before, options["include_dashboard"]))
        raise ConnectionError("no port")

    monkeypatch.setattr(ray, "init", init)
    with pytest.raises(InputError, match="no port"), cluster.connected("local"):
        pass
    assert during == [(False, False)]
    assert Node.start_api_server is before
