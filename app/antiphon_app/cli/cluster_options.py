"""The options of `antiphon cluster`, apart from the libraries that it needs to run."""

from argparse import ArgumentParser


def add_cluster_options(parser: ArgumentParser) -> None:
    # These two have defaults of their own, so that a gateway's config file can be shared.
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (default %(default)s)")
    parser.add_argument("--port", default="8766", help="(default %(default)s)")
    parser.add_argument("--allow-no-key", action="store_true", help="listen beyond loopback with no api_key")
    scale = parser.add_argument_group("for each stage")
    scale.add_argument("--min-replicas", type=int, metavar="N", help="(default 1)")
    scale.add_argument("--max-replicas", type=int, metavar="N", help="(default: as many as fit)")
    scale.add_argument("--cpus", type=float, metavar="N", help="a replica's cores (default 1)")
    scale.add_argument(
        "--gpus", type=float, metavar="SHARE", help="its part of a GPU, with cuda (default 0.25)"
    )
