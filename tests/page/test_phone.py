"""Fingers, on a screen of 390 x 664."""

import numpy as np
import pytest

from tests.helpers import POINTS_A


def test_a_double_tap_just_above_the_bar_selects_and_nothing_rises_under_it(phone):
    page = phone.page
    phone.loads("b", "points", "corner.json", "[[340, 200], [20, 20]]")
    phone.sees("#side-b [name=about]", "2 points")
    bar = page.locator("#selection").bounding_box()
    page.evaluate("(by) => scrollBy(0, by)", phone.place("b", (340, 200))[1] - bar["y"] + 8)
    x, y = phone.place("b", (340, 200))
    for at in (y + 30, y + 30, y, y):  # on Delete, while nothing is selected, and then on the point
        page.touchscreen.tap(x, at)
    phone.sees("#selection", "b 0 at")
    assert page.locator("#selection").bounding_box() == bar
    assert phone.points("b") == [[340, 200], [20, 20]]


def test_the_pictures_stay_put_when_a_point_is_deleted(phone):
    before = phone.panes()
    phone.page.touchscreen.tap(*phone.place("a", POINTS_A[1]))
    phone.page.tap("#delete")
    phone.sees("#side-a [name=slot]", "a new one")
    assert phone.panes() == before


def test_the_summary_comes_into_sight(phone):
    phone.page.tap("#show-settings")
    phone.sets(seed=1, samples=100)
    phone.page.tap("#run")
    phone.sees("#summary", "trusted")
    summary, top, bottom = (
        phone.page.locator(one).bounding_box() for one in ("#summary", "#tools", "#selection")
    )
    assert top["y"] + top["height"] <= summary["y"] <= bottom["y"] - summary["height"]


def test_a_swipe_near_a_point_scrolls_and_does_not_move_it(phone):
    page = phone.page
    x, y = phone.place("a", POINTS_A[1])
    phone.swipes([(x + 3, y)], [(x + 3, y - 60)])
    page.wait_for_function("scrollY > 0")
    assert phone.points("a") == POINTS_A


def test_the_name_field_follows_a_dragged_point(phone):
    page = phone.page
    page.touchscreen.tap(*phone.place("a", POINTS_A[0]))
    page.fill("#name", "lamp")
    page.touchscreen.tap(*phone.place("a", POINTS_A[1]))
    phone.swipes([phone.place("a", POINTS_A[1])], [phone.place("a", np.add(POINTS_A[1], (40, 0)))])
    phone.sees("#selection", "a 1 at 217")
    assert page.input_value("#name") == "" and phone.points("a")[1] == pytest.approx([217, 150], abs=2)


@pytest.mark.parametrize("message", ["[data-for='a.points']", "#side-a .standing"])
def test_a_refusal_is_not_hidden_under_the_toolbar(phone, message):
    page = phone.page
    if "standing" in message:
        phone.loads("a", "points", "broken.csv", "x,y\n1,2\n3,4o\n")
        phone.sees(message, "was not read")
    else:
        page.tap("#side-a [name=clear]")
    page.tap("#run")
    phone.sees("[data-for=run]", "Not run")
    shown, bar = (page.locator(one).bounding_box() for one in (message, "#tools"))
    assert bar["y"] + bar["height"] <= shown["y"] <= 664 - shown["height"]
