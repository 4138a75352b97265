"""What a method finds: bets, multipliers and a law, as the audit has judged them."""

from dataclasses import dataclass, replace

from kelly_cvx.audit.allowed import require_affordable
from kelly_cvx.audit.certificate import Audited, affordable, best_possible, certify
from kelly_cvx.books.book import Bets, log_payouts
from kelly_cvx.flow.layers import Field
from kelly_cvx.flow.sweep import Sweep
from kelly_cvx.model.instance import Instance
from kelly_cvx.numerics.arrays import Array


@dataclass(frozen=True, eq=False)
class Answer(Audited):
    """The arrays that a :class:`Solution` is reported from."""

    sweep: Sweep
    bets: list[Bets]
    log_prices: Field
    """The prices behind the certificate's upper bound."""

    @classmethod
    def audit(
        cls,
        instance: Instance,
        theta: Array,
        sweep: Sweep,
        bets: list[Bets],
        law: Field,
        log_prices: Field,
    ) -> "Answer":
        """Submit bets and a law, with the prices that bound all bets under that law."""
        overspent = require_affordable(instance.offer, instance.book, bets)
        flow, log_prices = instance.flow, affordable(instance, log_prices)
        mass, paid = flow.checked(flow.forward(law)), log_payouts(instance.book, bets)
        ceiling, safe = best_possible(law, log_prices), instance.riskless_bets is not None
        certificate = certify(instance, paid, theta, mass, ceiling, overspent=overspent, safe=safe)
        return cls(
            instance,
            theta,
            mass,
            certificate,
            sweep,
            bets,
            log_prices,
            values_settled=sweep.settled,
        )

    def or_abstaining(self) -> "Answer":
        """Keep all wealth safe, in place of bets that are guaranteed less.

        A portfolio that is guaranteed just as much gives way too. Where the worst law leaves
        exactly no edge, a small stake costs only its square, so a solver may leave one.
        """
        certificate, riskless = self.certificate, self.instance.riskless_bets
        is_exact = self.instance.offer.closed_form
        if riskless is None or certificate.lower > 0 or (certificate.lower == 0 and is_exact):
            return self
        certificate = replace(certificate, lower=0.0, upper=max(certificate.upper, 0.0))
        return replace(self, bets=riskless, certificate=certificate)
