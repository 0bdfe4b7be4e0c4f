"""A subscription's limits, on screen."""

import time

from playwright.sync_api import expect

from opencli_nb.testing import Reply, plan_limits
from tests.dashboards import DashboardPage


def test_gauges_a_notice_and_going_on_at_the_reset(lab, model, monkeypatch):
    for name, value in model.subscription_env.items():
        monkeypatch.setenv(name, value)
    board = DashboardPage(lab)
    meters = board.root.get_by_role("meter")
    expect(meters).to_have_count(0)
    model.add(Reply("Near.", headers=plan_limits(0.92, 0.25)))
    board.start("Work")
    expect(board.chat.locator(".oc-banner")).to_contain_text("five-hour limit is nearly used up")
    expect(meters.first).to_have_attribute("aria-valuenow", "92")
    expect(board.root.locator(".ocd-gauges")).to_contain_text("Weekly25 %resets")

    model.add(Reply(status=429, headers=plan_limits(1, 0.25)))
    board.say("More")
    soon = plan_limits(1, 0.25, resets_at=time.time() + 8)
    model.add(Reply(status=429, headers=soon), Reply("Went on.", headers=plan_limits(0.01, 0.25)))
    board.button("Go on at the reset").click()
    expect(board.chat.locator(".oc-status")).to_contain_text("Waiting for your plan's limit")
    expect(board.chat).to_contain_text("Went on.")
    expect(meters.first).to_have_attribute("aria-valuenow", "1")
