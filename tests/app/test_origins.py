import pytest
from starlette.datastructures import Headers

from certmatch_app.api.origins import Origins

HERE, PROXIED = {"host": "127.0.0.1:8000"}, {"x-forwarded-for": "192.0.2.1"}


def passes(method, headers, loopback=("127.0.0.1", 8000)):
    return (
        Origins(["Tools.example", "https://app.example:3000"], loopback).refusal(method, Headers(headers))
        is None
    )


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        *(
            ({"host": host}, True)
            for host in ("LocalHost:8000", "[::1]:8000", "a.localhost", "tools.example:1")
        ),
        *(({"host": host}, False) for host in ("site.example", "localhost.site.example:8000", "[", "a:b")),
        ({}, True),
        ({"host": "public.example"} | PROXIED, True),
        ({"host": "site.example:8000"} | PROXIED, False),
    ],
)
def test_a_loopback_service_answers_only_for_its_own_names(headers, expected):
    assert passes("GET", headers) == expected
    assert passes("GET", headers, loopback=None)


@pytest.mark.parametrize(
    ("origin", "headers", "expected"),
    [
        ("http://127.0.0.1:8000", HERE, True),
        ("http://127.0.0.1:3000", HERE, False),
        ("https://site.example", HERE | {"sec-fetch-site": "cross-site"}, False),
        ("https://site.example", {"host": "public.example"} | PROXIED, False),
        ("null", HERE, False),
        ("", HERE, False),
        ("https://tools.example", HERE, True),
        ("https://app.example:3000", HERE, True),
        ("https://app.example:3001", HERE, False),
        ("https://public.example", {"host": "public.example:443"} | PROXIED, True),
        ("https://public.example", HERE | {"x-forwarded-host": "public.example"}, True),
        ("https://public.example", HERE | {"sec-fetch-site": "same-origin"}, True),
        ("http://public.example", HERE | {"certmatch-page": "1"}, True),
    ],
)
def test_only_our_own_page_and_the_named_ones_may_change_anything(origin, headers, expected):
    assert [passes(method, headers | {"origin": origin}) for method in ("POST", "DELETE", "GET")] == [
        expected,
        expected,
        True,
    ]
    assert passes("POST", headers)
