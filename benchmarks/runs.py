"""The command behind each figure of docs/benchmarks.md, with what it needs."""

import shlex
import shutil
import subprocess
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from tests.support import DATA

ROOT = Path(__file__).parents[1]
BUILT = ROOT / "build" / "tables"


@dataclass
class Run:
    """A module of this package with its arguments. Those that are paths must exist."""

    name: str
    # Processor time, roughly. It only decides the order.
    seconds: int
    arguments: list
    packages: tuple = ()
    r_packages: tuple = ()
    # It is timed by the clock, on several cores.
    alone: bool = False
    # It is a slow rival, whose figures no change to genlearn moves.
    on_request: bool = False

    def command(self):
        module, *arguments = self.arguments
        return [f"benchmarks.{module}", *map(str, arguments)]

    def __str__(self):
        return f"python -m {shlex.join(self.command())}"

    def lacking(self):
        return [
            *(str(path) for path in self.arguments if isinstance(path, Path) and not path.exists()),
            *(f"the package {name}" for name in self.packages if not find_spec(name)),
            *(f"R with {name}" for name in self.r_packages if not r_has(name)),
        ]


def r_has(package):
    command = ["Rscript", "-e", f"library({package})"]
    return (
        shutil.which("Rscript")
        and not subprocess.run(command, check=False, capture_output=True).returncode
    )


def runs(built):
    data = DATA.resolve()
    small, larger, numeric = data / "classification", data / "larger", data / "regression"
    both, delays = [larger, numeric], data / "large" / "delays.parquet"
    large = ["--learners", "genlearn", "lightgbm_large"]
    audited = ["synthesis", "quality", larger, "adult", "credit"]
    diagnoses = ["--category", "diag_1", "diag_2", "diag_3"]
    pooled = ["imputing", "coverage", data, "--methods"]
    return [
        Run("classify", 170, ["tables", "classify", larger]),
        Run("classify-large", 300, ["tables", "classify", delays, built / "classes", *large]),
        Run("classify-small", 190, ["accuracy", small]),
        Run("regress", 85, ["tables", "regress", numeric]),
        Run("regress-large", 200, ["tables", "regress", built / "numbers", *large]),
        Run("long-classifier", 65, ["sizes", "classifier"]),
        Run("long-regressor", 120, ["sizes", "regressor"]),
        Run("wide", 80, ["sizes", "wide"]),
        Run("trees", 25, ["trees"]),
        Run("questions", 150, ["questions", *both, "--questions", 300]),
        Run("groups", 80, ["groups", data / "histories"]),
        Run("histories", 60, ["histories", data / "histories"]),
        Run("synthesize", 150, ["tables", "synthesize", *both]),
        Run("gan", 120, [*audited, "--models", "AutoDensity", "TabularGAN"], ("torch",)),
        Run("synthesize-rows", 55, ["synthesis", "rows", larger / "adult.csv"]),
        Run("related", 45, ["related", data / "related" / "grocery"]),
        Run("risks", 130, ["risks", *both, "--kinds", "fresh", "genlearn", "noisy", "20 copies"]),
        Run("private", 90, ["private", larger], ("opendp",)),
        Run("impute", 40, ["tables", "impute", *both, "--learners", "genlearn"]),
        Run("pooled", 230, [*pooled, "genlearn"]),
        Run("interactions", 100, ["interactions"]),
        Run("cleaning", 135, ["cleaning", *both, *diagnoses]),
        Run("drift", 80, ["drift", *both, "--trials", 2]),
        Run("drift-series", 20, ["drift", "--trials", 20]),
        Run("anomalies", 50, ["imputing", "anomalies", data]),
        Run("decisions", 50, ["decisions", small]),
        Run("monotone", 35, ["monotone", larger]),
        Run("mclust", 70, ["mclust"], r_packages=("mclust",)),
        Run("speed", 230, ["speed", "main", "mixture", "weibull", "forms", "shapes"]),
        Run("sparse", 30, ["sparse"]),
        Run("start", 40, ["start"]),
        Run("features", 480, ["features"], ("opendp", "xlsxwriter", "fastexcel")),
        Run("lifelines", 10, ["lifetimes", "--only", "speed"], ("lifelines",)),
        Run("lifetimes", 75, ["lifetimes", "--only", "coverage", "--repeats", 500]),
        Run("distributions", 90, ["distributions"]),
        Run("coverage", 280, ["coverage"]),
        Run("studies", 30, ["studies"]),
        Run("streaming", 85, ["streaming"]),
        Run("threads", 20, ["speed", "scaling"], alone=True),
        Run("cluster", 110, ["cluster"], ("distributed",), alone=True),
        Run(
            "catboost",
            400,
            ["tables", "classify", larger, "--learners", "catboost"],
            ("catboost",),
            on_request=True,
        ),
        Run("forests", 300, ["tables", "impute", *both, "--learners", "forest"], on_request=True),
        Run("mice", 400, [*pooled, "mice"], r_packages=("mice",), on_request=True),
        Run("aim", 1100, ["private", larger, "--rivals", "--runs", 1], ("dpmm",), on_request=True),
    ]
