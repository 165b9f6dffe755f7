"""`antiphon serve`"""

from argparse import Namespace

from antiphon.settings import Settings
from antiphon_app.server.workers.supervisor import supervise, worker_count


def run(args: Namespace, settings: Settings) -> None:
    if args.allow_no_key:
        server = settings.server.model_copy(update={"allow_no_key": True})
        settings = settings.model_copy(update={"server": server})
    if (workers := worker_count(settings)) > 1:
        supervise(settings, workers)
        return
    # Imported late, since a supervisor has no use for the pipeline.
    from antiphon_app.server.admission import Admission
    from antiphon_app.server.running import run_ticking, serve

    admission = Admission(settings)
    run_ticking(admission, serve(admission))
