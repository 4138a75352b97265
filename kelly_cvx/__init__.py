"""Growth-optimal betting when the probabilities are only partly known, with certified answers."""

from kelly_cvx import catalog, plot, testing
from kelly_cvx.audit.certificate import Certificate
from kelly_cvx.errors import (
    ConvergenceError,
    InfeasibleError,
    KellyError,
    ModelError,
    TooLargeError,
)
from kelly_cvx.events.backtest import Backtest, backtest
from kelly_cvx.events.events import Events
from kelly_cvx.events.odds import decimal_odds, implied_probabilities
from kelly_cvx.events.policy import Policy, fit
from kelly_cvx.inputs.bounded import interval
from kelly_cvx.inputs.table import Table, table
from kelly_cvx.learn.estimation import estimate, estimate_dynamics
from kelly_cvx.learn.reward import LearnedReward, learn
from kelly_cvx.methods.known import best_response, kelly
from kelly_cvx.methods.lagrangian import DualValue, dual_function
from kelly_cvx.methods.measures import causal_entropy, directed_information, expected, growth
from kelly_cvx.methods.plan import Plan, plan
from kelly_cvx.methods.program import Program, to_cvxpy
from kelly_cvx.methods.simulation import Simulation, simulate
from kelly_cvx.methods.slate import slate
from kelly_cvx.methods.solve import solve
from kelly_cvx.methods.worst import WorstCase, worst_case
from kelly_cvx.model.constraints import Constraint
from kelly_cvx.model.market import Market
from kelly_cvx.model.problem import Problem
from kelly_cvx.model.statistics import Statistic
from kelly_cvx.proof.proof import Proof
from kelly_cvx.proof.prove import prove
from kelly_cvx.results.bet import Bet
from kelly_cvx.results.law import Law
from kelly_cvx.results.slate import Slate
from kelly_cvx.results.solution import Solution, Stats
from kelly_cvx.results.strategy import Strategy
from kelly_cvx.testing.check import Report, check

__version__ = "0.2.0"

__all__ = [
    "Backtest",
    "Bet",
    "Certificate",
    "Constraint",
    "ConvergenceError",
    "DualValue",
    "Events",
    "InfeasibleError",
    "KellyError",
    "Law",
    "LearnedReward",
    "Market",
    "ModelError",
    "Plan",
    "Policy",
    "Problem",
    "Program",
    "Proof",
    "Report",
    "Simulation",
    "Slate",
    "Solution",
    "Statistic",
    "Stats",
    "Strategy",
    "Table",
    "TooLargeError",
    "WorstCase",
    "backtest",
    "best_response",
    "catalog",
    "causal_entropy",
    "check",
    "decimal_odds",
    "directed_information",
    "dual_function",
    "estimate",
    "estimate_dynamics",
    "expected",
    "fit",
    "growth",
    "implied_probabilities",
    "interval",
    "kelly",
    "learn",
    "plan",
    "plot",
    "prove",
    "simulate",
    "slate",
    "solve",
    "table",
    "testing",
    "to_cvxpy",
    "worst_case",
]
