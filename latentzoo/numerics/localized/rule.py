"""From a query to its class probabilities, once every setting is chosen."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import betaincinv

from latentzoo.arrays import Floats
from latentzoo.numerics.localized.draws import CommonNumbers
from latentzoo.numerics.localized.estimates import LocalFit, conjugate_fit, effective_moments, unshrunk_fit
from latentzoo.numerics.localized.link import Evidence, Link
from latentzoo.numerics.localized.prior import LocalPrior
from latentzoo.numerics.localized.reference import Reference
from latentzoo.numerics.localized.widening import widen
from latentzoo.parallel import checkpoint
from latentzoo.storage.registry import storable

_BLOCK_NUMBERS = 200_000  # in the largest array of a block, which then stays near the cache
_TIED_NUMBERS = 4_000_000  # the same at worst, when ties make every row a neighbour


def blocks(reference: Reference, n_queries: int, n_neighbors: int, n_draws: int = 1) -> list[slice]:
    """Slices of the queries, short enough to bound the working memory."""
    n_rows, p = reference.rows.x.shape
    usual = max(reference.index.width(n_neighbors), p * p, reference.n_classes * max(p, n_draws))
    size = max(1, min(_BLOCK_NUMBERS // usual, _TIED_NUMBERS // n_rows))
    return [slice(start, start + size) for start in range(0, n_queries, size)]


@storable("LocalRule")
@dataclass(frozen=True)
class LocalRule:
    """The settings of localized LDA. `prior=None` stands for klaR's unshrunk estimators."""

    n_neighbors: int
    gamma: float
    kernel: str
    prior: LocalPrior | None
    df: float | None
    temperature: float
    equal_shares: bool
    plausible: tuple[tuple[float, float, float], ...] = ()
    """(df, temperature, weight) for the draws to choose among, where those two settings were tuned."""
    widening: float = 1.0
    """How many times as spread the draws' log odds are as under the local posterior alone."""

    def predict(self, reference: Reference, queries: Floats, numbers: CommonNumbers | None) -> Floats:
        """(query, class, draw). Without random numbers there is one draw, the plug-in estimate."""
        n_draws = numbers.n_draws if numbers else 1
        probability = np.empty((len(queries), reference.n_classes, n_draws))
        empty = np.isnan(queries).all(axis=1)
        if empty.any():
            probability[empty] = self._with_nothing_seen(reference, numbers)
        informative, link = np.flatnonzero(~empty), self.link(reference, numbers)
        for block in blocks(reference, len(informative), self.n_neighbors, n_draws):
            checkpoint()
            evidence = self.evidence(self.fit(reference, queries[informative[block]]), numbers)
            probability[informative[block]] = widen(link.probability(link.score(evidence)), self.widening)
        return probability

    def finer(self) -> "LocalRule":
        """The rule with half the neighbours, whose weights fall twice as fast."""
        return replace(self, n_neighbors=max(self.n_neighbors // 2, 1), gamma=2 * self.gamma)

    def fit(self, reference: Reference, queries: Floats) -> LocalFit:
        """The weighted LDA around each query."""
        neighbours, radius = reference.index.nearest(queries, self.n_neighbors).within(self.n_neighbors)
        closeness = neighbours.closeness(radius, self.kernel, self.gamma)
        if self.prior is None:
            return unshrunk_fit(queries, reference, neighbours, closeness)
        moments = effective_moments(reference, neighbours, closeness)
        return conjugate_fit(queries, moments, self.prior, reference, reference.class_means)

    def evidence(self, fit: LocalFit, numbers: CommonNumbers | None) -> Evidence:
        """The shares and distances, drawn from the posterior or plugged in."""
        if numbers and not self.equal_shares:
            log_share = numbers.log_shares(fit.share_rows)
        else:
            shares = np.sign(fit.share_rows) if self.equal_shares else fit.share_rows
            with np.errstate(divide="ignore"):
                log_share = np.log(shares)[..., None]
        distance = numbers.squared_distances(fit) if numbers else fit.squared_distance[..., None]
        return Evidence(log_share, distance, fit.n_seen)

    def link(self, reference: Reference, numbers: CommonNumbers | None = None) -> Link:
        """The chosen link, or with random numbers a draw of it for each draw of the local fit."""
        strays = self.prior.stray_rows if self.prior else 0.0
        # Under tiny weights every row would count as a stray, and get the overall shares with no doubt.
        n_rows = max(reference.class_counts.sum(), len(reference.count))
        link = Link(
            self.df or np.inf, self.temperature, strays / (n_rows + strays), self.overall_shares(reference)
        )
        if numbers and strays:
            link = replace(link, stray_share=betaincinv(strays, n_rows, numbers.stray_level))
        if numbers and self.plausible:
            df, temperature, weight = np.array(self.plausible).T
            drawn = np.searchsorted(np.cumsum(weight), numbers.link_level * weight.sum())
            link = replace(link, df=df[drawn], temperature=temperature[drawn])
        return link

    def overall_shares(self, reference: Reference) -> Floats:
        """The class shares of the population that the probabilities describe."""
        return (
            np.full(reference.n_classes, 1 / reference.n_classes) if self.equal_shares else reference.shares
        )

    def _with_nothing_seen(self, reference: Reference, numbers: CommonNumbers | None) -> Floats:
        """(class, draw): the overall shares."""
        shares = self.overall_shares(reference)
        if numbers is None or self.prior is None or self.equal_shares:
            return shares[:, None]
        share_rows = shares * (reference.class_counts.sum() + self.prior.share_rows)
        log_share = numbers.log_shares(share_rows[None])[0]
        drawn = np.exp(log_share - log_share.max(axis=0))
        return np.asarray(drawn / drawn.sum(axis=0))
