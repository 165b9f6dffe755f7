"""How many replicas a stage gets, and what each asks Ray for."""

from typing import Annotated, Any, Self

from pydantic import Field, ValidationError, model_validator

from antiphon.errors import ConfigError
from antiphon.settings.section import Section

MOST_IN_A_REPLICA = 32  # requests; further ones wait in Ray's router, where another replica can take them
MOST_QUEUED = 128  # and beyond these the answer is 503
GPU_REQUESTS = 4  # at once, on average, before another replica is wanted


class ReplicaScale(Section):
    min_replicas: Annotated[int, Field(ge=1)] = 1
    max_replicas: Annotated[int, Field(ge=1)] | None = None
    cpus: Annotated[float, Field(gt=0)] = 1
    gpus: Annotated[float, Field(gt=0, le=1)] = 0.25  # only where the stage's device is cuda

    @classmethod
    def of(cls, **given: Any) -> Self:
        try:
            return cls(**given)
        except ValidationError as error:
            problem = error.errors()[0]
            words = problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
            if problem["type"] == "extra_forbidden":
                words = f"is not an option; use config, set, {', '.join(cls.model_fields)}"
            raise ConfigError(" ".join([*map(str, problem["loc"]), words])) from None

    @model_validator(mode="after")
    def _is_a_range(self) -> Self:
        if self.max_replicas and self.max_replicas < self.min_replicas:
            raise ValueError("max_replicas should be at least min_replicas")
        return self

    @property
    def cores(self) -> int:
        return max(round(self.cpus), 1)

    def needs(self, device: str) -> dict[str, float]:
        """One replica's share of Ray's resources."""
        return {"CPU": self.cpus, "GPU": self.gpus if device == "cuda" else 0}

    def options(self, device: str) -> dict[str, Any]:
        """For `Deployment.options`."""
        needs = self.needs(device)
        return {
            "ray_actor_options": {"num_cpus": needs["CPU"], "num_gpus": needs["GPU"]},
            "max_ongoing_requests": MOST_IN_A_REPLICA,
            "max_queued_requests": MOST_QUEUED,
            "autoscaling_config": {
                "min_replicas": self.min_replicas,
                "max_replicas": self.max_replicas or 8 * self.min_replicas,
                # One request for each core, on average, leaves the cores about half idle.
                "target_ongoing_requests": GPU_REQUESTS if needs["GPU"] else self.cores,
                "upscale_delay_s": 5,
                "look_back_period_s": 15,
            },
            "health_check_period_s": 2,
        }
