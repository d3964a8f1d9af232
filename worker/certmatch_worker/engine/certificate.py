"""What the counts prove, in the caller's units: for the whole match, for each pair, and for each subspace."""

from certmatch.notices import Notice
from certmatch.request import Options
from certmatch.result import Certificate, Radius, Subspace
from certmatch_models.certify.smoothing import Claim, Evidence
from certmatch_worker.engine.radius_units import RadiusUnits, guaranteed


class Claims:
    def __init__(self, evidence: Evidence, units: RadiusUnits) -> None:
        self.evidence, self.units = evidence, units
        self._by_count: dict[int, tuple[Claim, Radius | None]] = {}

    def of_match(self, point: int) -> tuple[Claim, Radius | None]:
        # Thousands of matches share a few counts, so each count is bounded once.
        if (count := self.evidence.counts.hits[point]) not in self._by_count:
            claim = self.evidence.match(point)
            self._by_count[count] = claim, guaranteed(self.units, claim.radius)
        claim, radius = self._by_count[count]
        return claim, radius and radius.model_copy()

    def subspaces(self) -> list[Subspace]:
        claims = {required: self.evidence.subspace(required) for required in self.evidence.rows}
        return [
            Subspace(
                similarity=self.evidence.similarity_of(required),
                required_matches=required,
                **vars(claim),
                p_hat=claim.count / self.evidence.samples,
                radius=guaranteed(self.units, claim.radius),
            )
            for required, claim in claims.items()
        ]

    def certificate(
        self, options: Options, unstable: list[int], failed: int, abstention: Notice | None
    ) -> Certificate:
        evidence, claim = self.evidence, self.evidence.headline()
        assert evidence.stopped_because, "no claim holds before the stopping rule is met"
        return Certificate(
            certified=claim.radius is not None,
            reason=abstention.message if abstention else None,
            abstention=abstention,
            unstable_points=unstable,
            similarity=options.similarity,
            required_matches=evidence.required,
            **vars(claim),
            samples=evidence.samples,
            selection_samples=options.selection,
            p_hat=claim.count / max(evidence.samples, 1),
            mahalanobis_radius=claim.radius,
            alpha_total=3 * claim.alpha,
            bound="clopper_pearson" if options.target_radius is None else "beta_mixture_sequence",
            stopped_because=evidence.stopped_because,
            target_radius=options.target_radius,
            radii=self.units.radii(claim.radius) if claim.radius else None,
            sampled=self.units.sampled(claim.radius) if claim.radius else [],
            failed_samples=failed,
        )
