"""The parsed command line."""

from dataclasses import dataclass, field


@dataclass
class Settings:
    """The options of all commands, which `options.py` documents, with their defaults.

    The parser omits options that were not passed, unless their default depends on the command.
    """

    command: str
    command_line: str = ""  # The command as it was typed, which --report shows.
    json: bool = False
    files: list[str] = field(default_factory=list)
    file: str = ""
    fit: str = ""
    k: int | range | None = None
    # Input options.
    columns: str | None = None
    weight: str | None = None
    demand: str | None = None
    id: str | None = None
    prob: str | None = None
    normalize: bool = False
    unassigned: bool = False
    metric: str | None = None
    decimal: str | None = None
    sheet: str | None = None
    keep_totals: bool = False
    header: bool | None = None
    skip_missing: bool = False
    scheduler: str | None = None
    cost_format: str | None = None
    directed: bool = False
    clients: str | None = None
    missing_value: str | None = None
    roads: str | None = None
    road_cost: str | None = None
    max_snap_distance: float | None = None
    # Problem options.
    objective: str = "kmedian"
    medoids: bool = False
    candidates: str | None = None
    fixed: str | None = None
    capacity: str | None = None
    min_load: str | None = None
    opening_cost: str | None = None
    unit_cost: float = 1.0
    max_distance: float | None = None
    service_level: float = 1.0
    previous: str | None = None
    reassignment_cost: float = 0.0
    radius: float = 0.0
    min_coverage: float = 1.0
    outliers: float = 0.0
    gap: bool = False
    effort: int = 1
    seed: int = 0
    family: str = ""
    method: str = ""
    size: int | None = None
    eps: float | None = None
    delta: float | None = None
    # Output options.
    centers: str | None = None
    labels: str | None = None
    changes: str | None = None
    report: str | None = None
    baseline: str | None = None
    plot: str | None = None
    save: str | None = None
    output: str | None = None

    @property
    def k_argument(self) -> str:
        """The option -k as it is typed, with an inclusive range."""
        k = self.k
        return f"-k {k.start}:{k.stop - 1}" if isinstance(k, range) else f"-k {k}"

    @property
    def role_columns(self) -> list[str]:
        """The columns of --id, --prob, --demand and --weight."""
        return [name for name in (self.id, self.prob, self.demand, self.weight) if name]

    @property
    def auxiliary_files(self) -> list[str]:
        """The tables of --candidates, --fixed, --clients and --baseline."""
        return [name for name in (self.candidates, self.fixed, self.clients, self.baseline) if name]
