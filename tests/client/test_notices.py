"""Every reason has a code from one table, and its message is made from its facts."""

import ast
import pickle

import numpy as np
import pytest
from pydantic import ValidationError

from benchmarks.cluster import ROOT
from certmatch import InputError, Result, ServiceError
from certmatch.errors import TimeoutInOutage
from certmatch.messages import BY_PLACE, MESSAGES
from certmatch.notices import facts_in, notice
from certmatch.result import Reading
from docs.write_codes import PAGE, page
from tests.releases.recorded import recorded

SOURCES = [
    ast.parse(path.read_text())
    for folder in ("app", "worker", "models", "client")
    for path in (ROOT / folder).rglob("*.py")
    if path.name != "messages.py"
]
NODES = [node for source in SOURCES for node in ast.walk(source)]


def test_the_manual_lists_the_codes_as_they_are():
    assert PAGE.read_text() == page(), "run `make docs`"


def test_each_code_has_one_meaning_and_is_used():
    assert sum(map(len, BY_PLACE.values())) == len(MESSAGES)
    assert MESSAGES.keys() - {node.value for node in NODES if isinstance(node, ast.Constant)} == set()


def test_each_use_names_a_code_and_gives_the_facts_of_its_cause():
    """Many of these lines run only when something else has gone wrong."""
    calls = [
        node
        for node in NODES
        if isinstance(node, ast.Call)
        and getattr(node.func, "id", "") in ("notice", "InputError", "CodedError", "Unreadable")
        and isinstance(node.args[0], ast.Constant)
    ]
    assert len(calls) > 100
    for call in calls:
        message, given = MESSAGES[call.args[0].value], {one.arg for one in call.keywords}
        if None not in given:
            assert {*facts_in(message.partition("|")[0])} <= given <= {*facts_in(message)}, ast.unparse(call)


def test_no_fact_takes_the_name_of_a_field_of_a_problem_document():
    facts = {name for message in MESSAGES.values() for name in facts_in(message)}
    assert not facts & {"code", "field", "message", "type", "title", "status", "detail"}


def test_facts_are_fields_and_a_part_without_its_facts_is_left_out():
    bare = notice("too_many_points", "a.keypoints", points=np.int64(600), limit=512, model=None)
    assert bare.model_dump() == {
        "code": "too_many_points",
        "field": "a.keypoints",
        "message": "600 points is over the limit of 512",
        "points": 600,
        "limit": 512,
    }
    advised = bare.with_facts(retry_with={"model": "auto", "allow_unmatched": True, "b": {"box": None}})
    assert advised.message.endswith(
        "set `model` to auto and set `allow_unmatched` to true and leave out `b.box`"
    )
    assert advised.without_advice() == bare.message


def test_a_callers_text_stays_text():
    made = notice("unknown_model", "model", model="{limit}|\ud83d", models=["{0}"])
    assert made.message == "no model is named '{limit}|?'; there are {0}" and made.model_dump_json()


@pytest.mark.parametrize(
    "error",
    [
        InputError("tiny_box", "a.box"),
        ServiceError(notice("worker_died", tries=3), context="job 1 failed"),
        TimeoutInOutage(notice("store_unavailable"), 503, "timed out"),
    ],
)
def test_an_error_keeps_its_code_across_processes(error):
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), str(copy), vars(copy)) == (type(error), str(error), vars(error))


def test_a_result_of_an_earlier_release_gets_codes_and_keeps_its_hash():
    stored = recorded("0.3.0", "sqlite-jobs.json")["succeeded"]["result"]
    stored["warnings"], stored["certificate"]["reason"] = ["b: it is dark."], "Too few."
    stored["matches"][0] |= {"trusted": False, "confidence": 0.5}
    stored["matches"][1] |= {"trusted": False, "certified": False}
    result = Result.model_validate(stored)
    assert [(one.code, one.message) for one in result.notices] == [("uncoded", "b: it is dark.")]
    assert (result.warnings, result.certificate.abstention.message) == (["b: it is dark."], "Too few.")
    assert [one.distrust for one in result.matches[:3]] == ["low_confidence", "not_certified", None]
    assert len(result.provenance.transfer_sha256) == 64
    assert result.provenance.transfer_sha256 == stored["provenance"]["carrier_sha256"]
    assert Result.model_validate_json(result.model_dump_json()) == result


def test_a_callers_reading_cannot_swell_a_record():
    with pytest.raises(ValidationError, match="over the limit"):
        Reading(format=None, frame="pixels", notices=[{"code": "x", "message": "", "more": "x" * 5000}])
