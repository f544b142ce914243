"""An application placed as a replica is, which answers with the GPUs that Ray lets it see."""

import os

import ray
from ray import serve as ray_serve

from serve.deploy.builder import read_args
from serve.deploy.options import replica_options


class Probe:
    def __call__(self, _):
        group = ray.util.get_current_placement_group()
        return {"visible": os.environ["CUDA_VISIBLE_DEVICES"], "bundles": group.bundle_specs}


def app(args):
    config = read_args(args)
    return ray_serve.deployment(Probe).options(**replica_options(*config.models, config)).bind()
