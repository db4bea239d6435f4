"""The settings that the engines share."""

from dataclasses import dataclass

from latentzoo.arguments import check_count, check_n_jobs, check_positive, is_auto
from latentzoo.errors import InputError

_LIMITS = {"n_init": 10**5, "chains": 10**4, "draws": 10**7, "tune": 10**7, "thin": 10**6}


@dataclass(frozen=True, eq=False, kw_only=True)
class Settings:
    """How long the engines run, and on how many threads. `LatentClassifier` describes each field."""

    n_init: int = 1
    max_iter: int = 1000
    tol: float = 1e-6
    chains: int = 4
    draws: int = 500
    tune: int = 500
    thin: int | str = "auto"
    n_jobs: int | None = -1
    progressbar: bool | None = None

    def __post_init__(self) -> None:
        for name in ("n_init", "max_iter", "chains", "draws"):
            check_count(name, getattr(self, name))
        check_count("tune", self.tune, 0)
        check_count("thin", self.thin, auto=True)
        for name, most in _LIMITS.items():
            if not is_auto(value := getattr(self, name)) and value > most:
                raise InputError(f"{name}={value:,} is above the limit of {most:,}. Lower it.")
        check_positive("tol", self.tol, zero=True)
        check_n_jobs(self.n_jobs)
