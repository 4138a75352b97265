"""The verifier accepts what is proved, and nothing else."""

import ast
import copy
import json
import random
import shutil
import subprocess
import sys
from decimal import Decimal, localcontext
from fractions import Fraction
from pathlib import Path

import pytest

import kelly_cvx as kc
from kelly_cvx.__main__ import main
from kelly_cvx.proof import verify
from tests.proof.rational_problems import rational_problem
from tests.support import seeds

VERSION_1 = Path(__file__).with_name("version_1.json")
SOURCE = ast.parse(Path(verify.__file__).read_text(encoding="utf-8"))


def sound():
    """Give a proof, written by hand, with room to spare in all but its equalities."""

    def cell(pays, features=(), onward=()):
        return {"pays": pays, "features": dict(features), "next": dict(onward)}

    problem = {
        "discount": "1",
        "cash": True,
        "leverage": "1",
        "assets": {asset: {"min_stake": "-0.5", "max_stake": "0.9"} for asset in "ab"},
        "intervals": {"f": {"lower": "0.55", "upper": "0.65"}, "unused": {"lower": "0"}},
        "balls": {"ball": {"centre": {"g": "0.6"}, "radius": "0.1"}},
        "initial": {"first": "1"},
        "nodes": {
            "first": {
                "a": cell({"a": "2"}, {"f": "1", "g": "1"}, {"last": "1"}),
                "b": cell({"b": "2"}, onward={"last": "1"}),
            },
            "last": {"a": cell({"a": "2"}), "b": cell({"b": "2"})},
            "unreached": {"a": cell({"a": "2"}), "b": cell({"b": "2"})},
        },
    }
    prices = {"outcomes": {"a": "0.25", "b": "0.25"}, "leverage": "0", "wealth": "0.5"}
    witnesses = {
        "places": "20",
        "theta": {"f": "0.4", "g": "0", "unused": "0"},
        "stakes": {node: {"a": "0.6", "b": "0.4"} for node in problem["nodes"]},
        "masses": {
            "first": {"a": "0.6", "b": "0.4"},
            "last": {"a": "0.5", "b": "0.5"},
            "unreached": {"a": "0", "b": "0"},
        },
        "prices": dict.fromkeys(problem["nodes"], prices),
    }
    claims = {"format": "kelly_cvx proof", "version": 1, "lower": "-9", "upper": "9"}
    return json.loads(json.dumps(claims | {"problem": problem, "witnesses": witnesses}))


def edited(edits):
    """Set the entries at some paths, of which ``P`` and ``W`` stand for the two parts."""
    file = sound()
    for path, value in edits.items():
        *parents, key = ({"P": "problem", "W": "witnesses"}.get(k, k) for k in path.split())
        place = file
        for parent in parents:
            place = place[parent]
        place[key] = value
    return json.dumps(file).encode()


def many_cells():
    outcomes = [str(x) for x in range(10_000)]
    return edited(
        {
            "P nodes unreached": {
                x: {"pays": {"a": "1"}, "features": {}, "next": {}} for x in outcomes
            },
            "W masses unreached": dict.fromkeys(outcomes, "0"),
            "W prices unreached outcomes": dict.fromkeys(outcomes, "0.00001"),
        }
    )


def long_sum():
    rows = [f"row {i}" for i in range(5)]
    edits = {f"P intervals {i}": {"lower": "0"} for i in range(len(rows))}
    edits |= {f"W theta {i}": f"1/{10**3900 + i}" for i in range(len(rows))}
    return edited(edits | {f"P nodes last a features {i}": "1" for i in range(len(rows))})


def long_numbers():
    rows = [str(k) for k in range(20_000)]
    intervals = sound()["problem"]["intervals"] | {row: {} for row in rows}
    theta = sound()["witnesses"]["theta"] | dict.fromkeys(rows, "0")
    edits = {"P intervals": intervals, "W theta": theta, "W spare": f"{'9' * 4000}/{'7' * 4000}"}
    return edited(edits | {"P nodes unreached a features": dict.fromkeys(rows, "1")})


# For each step of the verifier: how its failure begins, and a file that fails no other.
FORGERIES = [
    ("a sum has too many digits", long_sum),
    ("the discount", {"P discount": "2", "W masses last a": "1.5"}),
    ("the discount", {"P discount": "0", "W masses last": {"a": "0", "b": "0"}}),
    ("two constraints share", {"P intervals g": {}}),
    ("a radius is negative", {"P balls ball radius": "-0.1"}),
    ("a bound is neither", {"P intervals f Lower": "0.9"}),
    ("a feature has no constraint", {"P nodes unreached a features h": "1", "W theta h": "1"}),
    ("a next node is not listed later", {"P nodes unreached a next last": "1"}),
    (
        "a chance is negative",
        {
            "P nodes first a next": {"last": "2", "unreached": "-1"},
            "P nodes first b next": {"last": "-0.5", "unreached": "1.5"},
        },
    ),
    ("some chances do not sum", {"P nodes first b next last": "0.5", "W masses last b": "0.3"}),
    ("the stakes are not on the assets", {"W stakes last": {"a": "0", "b": "0", "c": "-0.5"}}),
    ("a limit is broken", {"W stakes last": {"a": "0.95", "b": "0"}}),
    ("a limit is broken", {"W stakes last": {"a": "-0.6", "b": "0"}}),
    ("the stakes exceed the leverage", {"W stakes last": {"a": "0.72", "b": "0.72"}}),
    (
        "the stakes exceed the leverage",
        {"W stakes last": {"a": "0.6", "b": "-0.5"}, "P nodes last b pays a": "1"},
    ),
    ("the stakes do not sum to one", {"P cash": False, "W stakes last b": "0.1"}),
    ("the stakes can lose everything", {"P nodes last b pays b": "0"}),
    ("a multiplier has the wrong sign", {"W theta unused": "-1"}),
    ("a mass is negative", {"W masses last": {"a": "1.5", "b": "-0.5"}}),
    ("the mass is not what flows in", {"W masses last a": "0.4"}),
    ("the mass is not what flows in", {"P discount": "0.9"}),
    ("a price is not positive", {"W prices unreached outcomes a": "-0.25"}),
    ("the multiplier of the leverage", {"W prices last leverage": "-0.1"}),
    ("the prices are too high", {"W prices last outcomes": {"a": "0.51", "b": "0.5"}}),
    ("the prices are too high", {"W prices last outcomes": {"a": "0.05", "b": "0.6"}}),
    # Only a short sale shows these prices to be too high, and then only a stake of nothing.
    ("the prices are too high", {"W prices last outcomes": {"a": "0.05", "b": "0.5"}}),
    (
        "the prices are too high",
        {"W prices last": {"outcomes": {"a": "0.4", "b": "0.4"}, "leverage": "0.3"}},
    ),
    ("the numbers are too long", long_numbers),
    ("a moment is below", {"P intervals f lower": "0.61"}),
    ("a moment is above", {"P intervals f upper": "0.59"}),
    ("the moments are outside their ball", {"P balls ball centre g": "0.71"}),
    ("is no number", {"P leverage": "1e0"}),
    ("is no number", {"P leverage": 1}),
    ("a key is repeated", lambda: edited({}).replace(b'"cash"', b'"leverage": "5", "cash"')),
    ("the file is larger", lambda: edited({}) + b" " * verify.MAX_BYTES),
    ("the format is not", {"format": "kelly_cvx cases"}),
    ("the version is", {"version": 2}),
    ("the problem has more than", many_cells),
    ("cash is neither", {"P cash": "false"}),
    ("places is not", {"W places": "251"}),
    ("the stakes do not earn the lower bound", {"lower": "0"}),
    ("the law does not keep to the upper bound", {"upper": "1.4"}),
]


def test_the_sound_proof_is_accepted():
    assert verify.verify(edited({})).startswith("3 nodes, 6 cells and 3 constrained features")


@pytest.mark.parametrize(("step", "forgery"), FORGERIES, ids=[step for step, _ in FORGERIES])
def test_each_step_alone_rejects_its_forgery(step, forgery, monkeypatch):
    content = forgery() if callable(forgery) else edited(forgery)
    with pytest.raises(verify.NotProvedError, match=step):
        verify.verify(content)
    failed = []
    monkeypatch.setattr(
        verify, "require", lambda holds, failure, *_: holds or failed.append(failure)
    )
    try:
        verify.verify(content)
    except verify.NotProvedError as refusal:  # such as the logarithm of zero
        failed.append(step if "damaged" in str(refusal) else str(refusal))
    assert all(step in failure for failure in failed)


def test_every_step_has_a_forgery():
    calls = [node for node in ast.walk(SOURCE) if isinstance(node, ast.Call)]
    failures = [ast.unparse(c.args[1]) for c in calls if ast.unparse(c.func) == "require"]
    assert len(failures) > 25
    assert [f for f in failures if not any(step in f for step, _ in FORGERIES)] == []


def test_the_verifier_has_no_float_no_assert_and_only_the_standard_library():
    for node in ast.walk(SOURCE):
        assert not isinstance(node, ast.Assert)
        assert not (isinstance(node, ast.Constant) and isinstance(node.value, float))
        assert not (isinstance(node, ast.Name) and node.id == "float")
        if isinstance(node, ast.Import | ast.ImportFrom):
            module = getattr(node, "module", None) or node.names[0].name
            assert module.split(".")[0] in sys.stdlib_module_names


@pytest.mark.parametrize("places", [1, 3, 20])
def test_what_is_rounded_is_rounded_against_the_claim(places):
    rng = random.Random(places)
    for _ in range(200):
        number = Fraction(rng.randrange(1, 10**9), rng.randrange(1, 10 ** rng.randrange(1, 18)))
        with localcontext(prec=60):
            true = Fraction((Decimal(number.numerator) / number.denominator).ln())
        assert true - Fraction(1, 10**places) < verify.log_below(number, places) <= true

    def bounds(places):
        file = json.loads(edited({"W theta g": "0.123456789", "P balls ball radius": "1000"}))
        problem = verify.exact({**file["problem"], "cash": "1"})
        given = verify.exact(file["witnesses"])
        lower = verify.lower_bound(problem, given["theta"], given["stakes"], places)
        return lower, verify.upper_bound(problem, given["masses"], given["prices"], places)

    assert bounds(places)[0] < bounds(50)[0] < bounds(50)[1] < bounds(places)[1]


def leaves(tree):
    for key, value in tree.items():
        yield tree, key
        if isinstance(value, dict):
            yield from leaves(value)


def changed(rng, value):
    is_number = isinstance(value, str) and verify.NUMBER.fullmatch(value) and value != "1/0"
    if is_number and rng.random() < 0.8:
        step = Fraction(rng.choice([-1, 1]), 10 ** rng.choice([0, 1, 2, 9, 25]))
        return str(
            rng.choice([Fraction(value) + step, Fraction(value) * (1 + step), -Fraction(value)])
        )
    return rng.choice(
        [
            None,
            True,
            0.5,
            7,
            "",
            "0",
            "1/0",
            "NaN",
            "1e999999999",
            "9" * 5000,
            [],
            {},
            ["1"],
            {"x": "1"},
        ]
    )


@pytest.mark.parametrize("seed", seeds(3, 40))
def test_no_change_to_a_proof_gives_a_traceback_or_a_false_bound(seed, tmp_path):
    rng, proof = random.Random(seed), kc.prove(rational_problem(3 * seed), 12)
    proof.save(tmp_path / "proof.json")
    content = (tmp_path / "proof.json").read_bytes()
    original, nudge = json.loads(content), Fraction(1, 10**17)
    for _ in range(120):
        file, part = copy.deepcopy(original), rng.choice(["problem", "witnesses", "witnesses"])
        for _ in range(rng.randrange(1, 3)):
            parent, key = rng.choice(list(leaves(file[part])))
            parent[key] = changed(rng, parent[key])
            if rng.random() < 0.1:
                del parent[key]
        # Claim more than is true on one side, or next to nothing on both.
        claims = [(proof.upper + nudge, 99), (-99, proof.lower - nudge), (-99, 99)]
        lower, upper = rng.choice(claims if part == "witnesses" else [(proof.lower,) * 2])
        upper -= nudge * (part == "problem")
        try:
            verify.verify(json.dumps(file | {"lower": str(lower), "upper": str(upper)}).encode())
        except verify.NotProvedError:
            continue
        assert (lower, upper) == (-99, 99)
    # So it is the changes that are rejected, and not the way that the file is written again.
    assert verify.verify(json.dumps(original | {"lower": "-99", "upper": "99"}).encode())
    for _ in range(40):
        cut = rng.randrange(len(content) - 1)
        with pytest.raises(verify.NotProvedError):
            verify.verify(content[:cut] + rng.choice([b"", b"\xff\x00" + content[cut:]]))


@pytest.mark.parametrize(
    "content", [b"", b"[]", b"null", b"[" * 100_000, b'{"format": 1}', b"\x89PNG"]
)
def test_a_file_that_is_no_proof_is_refused(content):
    with pytest.raises(verify.NotProvedError, match=r"damaged|format"):
        verify.verify(content)


def test_a_version_1_file_is_checked_by_a_copy_of_the_verifier_alone(tmp_path):
    def run(file):
        command = [sys.executable, "-I", "-S", "-O", shutil.copy(verify.__file__, tmp_path), file]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    proved = run(VERSION_1)
    assert proved.returncode == 0
    assert "proved: 0.23818846456319666" in proved.stdout
    (tmp_path / "newer.json").write_bytes(edited({"version": 2, "problem": None}))
    refused = run(tmp_path / "newer.json")
    assert (refused.returncode, refused.stderr) == (1, "not proved: the version is 2, not 1\n")


def test_the_command_line(tmp_path, capsys):
    (tmp_path / "cut.json").write_bytes(VERSION_1.read_bytes()[:500])
    files = (VERSION_1, tmp_path / "cut.json", tmp_path / "missing.json")
    assert [main(["verify", str(file)]) for file in files] == [0, 1, 2]
    printed = capsys.readouterr()
    assert "proved:" in printed.out
    assert "damaged" in printed.err
    assert "missing.json" in printed.err
