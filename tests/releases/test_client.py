"""The release's client and schemas against today's service."""

import pytest

from benchmarks.cluster import EXAMPLE_FILES
from certmatch import request, result
from tests.helpers import TRUTH

SCHEMAS = {"JobRequest": request, "JobPage": result, "ModelList": result, "Problem": result}
PROSE = ("description", "title")


def test_the_released_client_works_in_every_way(release, embedded):
    program = """
        import json, sys
        import certmatch
        from certmatch import Client, InputError, ServiceError

        client, files = Client(sys.argv[1]), sys.argv[2:]
        seen = {"has Local": hasattr(certmatch, "Local")}
        seen["models"] = "otgm" in [model.name for model in client.models()]
        for options in ({}, {"samples": 0}, {"target_radius": 2}, {"allow_unmatched": True, "samples": 50}):
            matches = client.certify(*files, seed=1, **options).matches
            seen.setdefault("matches", []).append([match.b for match in matches])
        noisy = client.certify(*files, seed=1, samples=50, noise={"sigma": 90})
        seen["abstains"] = not noisy.certificate.certified
        job = client.submit(*files, seed=1, samples=100)
        seen["points"] = len(client.wait(job.id).certified_points()[0])
        seen["overlay"] = client.overlay(job.id)[1:4].decode()
        client.delete(job.id)
        seen["canceled"] = client.cancel(client.submit(*files, model="slow", samples=10**6).id).status
        bad, gone = client.certify_many([files], model="nameless", progress=False)[0], None
        try:
            client.get(job.id)
        except ServiceError as error:
            gone = error.status
        print(json.dumps(seen | {"refused": isinstance(bad, InputError) and bad.field, "deleted": gone}))
    """
    assert release.run(program, embedded.url, *EXAMPLE_FILES) == {
        "has Local": False,
        "models": True,
        "matches": [TRUTH] * 4,
        "abstains": True,
        "points": 10,
        "overlay": "PNG",
        "canceled": "canceled",
        "refused": "model",
        "deleted": 404,
    }


@pytest.fixture(scope="module")
def released_schemas(release):
    program = """
        import json, sys
        from certmatch import request, result

        print(json.dumps({n: (vars(request) | vars(result))[n].model_json_schema() for n in sys.argv[1:]}))
    """
    return release.run(program, *SCHEMAS)


def changes(old, new, path=""):
    """Where a schema differs from the released one, other than by new fields and prose."""
    if not isinstance(old, dict):
        kept = set(old) <= set(new) if path.endswith(".required") else old == new
        return [] if kept else [path]
    names = old.keys() if path.endswith((".properties", ".$defs")) else (old.keys() | new.keys()) - {*PROSE}
    return [
        change
        for name in sorted(names)
        for change in (
            changes(old[name], new[name], f"{path}.{name}")
            if name in old and name in new
            else [f"{path}.{name}"]
        )
    ]


@pytest.mark.parametrize("name", SCHEMAS)
def test_no_released_field_has_changed(released_schemas, name):
    """The released client refuses a new status, or null where it needs a value. A released worker refuses a
    new kind of value in a request, so a job with one must list a need: see queue/compatibility.py."""
    schema = getattr(SCHEMAS[name], name).model_json_schema()
    if side := schema.get("$defs", {}).get("Side"):  # a job without keypoints lists the need NO_KEYPOINTS
        side["properties"]["keypoints"] = side["properties"]["keypoints"]["anyOf"][0] | {"title": "Keypoints"}
        side["required"] = ["image", "keypoints"]  # the API puts the image in the place of its id
    assert changes(released_schemas[name], schema) == []


def test_that_check_sees_a_new_status_and_a_new_null(released_schemas):
    schema = result.JobPage.model_json_schema()
    schema["$defs"]["Status"]["enum"].append("paused")
    schema["$defs"]["Provenance"]["properties"]["seed"] = {"anyOf": [{"type": "integer"}, {"type": "null"}]}
    assert {path.split(".")[2] for path in changes(released_schemas["JobPage"], schema)} == {
        "Status",
        "Provenance",
    }
