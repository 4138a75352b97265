"""What a method finds: bets, multipliers and a law, as the audit has judged them."""

from dataclasses import dataclass, replace

from kelly_cvx.audit.certificate import Audited, affordable, best_possible, certify
from kelly_cvx.books.book import Bets, log_payouts
from kelly_cvx.books.payoffs import Payoffs
from kelly_cvx.flow.layers import Field, each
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
        log_prices, mass = affordable(instance, log_prices), instance.flow.forward(law)
        paid = log_payouts(instance.book, bets)
        certificate = certify(instance, paid, theta, mass, best_possible(law, log_prices))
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
        """Hold cash in place of a portfolio that is guaranteed no more.

        Where the worst law leaves exactly no edge, a small stake costs only its square.
        """
        books, certificate = self.instance.book, self.certificate
        may_abstain = each(lambda book: isinstance(book, Payoffs) and book.may_abstain, books)
        if certificate.lower >= 0 or not all(may_abstain):
            return self
        certificate = replace(certificate, lower=0.0, upper=max(certificate.upper, 0.0))
        return replace(self, bets=each(lambda book: book.neutral(), books), certificate=certificate)
