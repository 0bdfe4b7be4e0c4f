"""Timing a page from a key or a click to the frame that shows the result."""

from __future__ import annotations

import statistics
from collections.abc import Callable
from dataclasses import dataclass

from playwright.sync_api import Locator, Page

from benchmarks.report import Row

# It runs in the page, as Playwright's own searches grow with what the page holds.
_START = """([selector, text]) => {
  const armed = performance.now();
  let began;
  for (const type of ["keydown", "pointerdown"]) {
    addEventListener(type, (event) => (began ??= event.timeStamp), { capture: true, once: true });
  }
  const tasks = [];
  const observer = new PerformanceObserver((list) => tasks.push(...list.getEntries()));
  observer.observe({ type: "longtask" });
  const isShown = () =>
    [...document.querySelectorAll(selector)].at(-1)?.textContent.includes(text);
  window.stopwatch = (async () => {
    while (!isShown()) {
      if (performance.now() - armed > 90_000) throw new Error(`No "${text}" in ${selector}`);
      await new Promise(requestAnimationFrame);
    }
    await new Promise((resolve) => setTimeout(resolve)); // the frame is laid out and painted
    const from = began ?? armed;
    const took = performance.now() - from;
    await new Promise((resolve) => setTimeout(resolve, 200)); // for what it has set off
    observer.disconnect();
    const freezes = tasks.filter((task) => task.startTime + task.duration > from);
    return [took, Math.max(0, ...freezes.map((task) => task.duration))];
  })();
}"""
_NEXT_KEY = """() => {
  window.stopwatch = new Promise((resolve) => {
    const drawn = (event) => resolve(performance.now() - event.timeStamp);
    const pressed = (event) => requestAnimationFrame(() => setTimeout(drawn, 0, event));
    addEventListener("keydown", pressed, { capture: true, once: true });
  });
}"""


@dataclass(frozen=True)
class Stopwatch:
    page: Page
    size: str  # ends the name of each row

    def until(self, job: str, act: Callable[[], object], selector: str, text: str = "") -> Row:
        """Until the last element that `selector` finds holds `text`."""
        self.page.evaluate(_START, [selector, text])
        act()
        took, freeze = self.page.evaluate("stopwatch")
        frozen = f" (longest freeze {freeze:,.0f} ms)" if freeze else ""
        return Row(f"{job}, {self.size}{frozen}", took / 1000)

    def press(self, job: str, target: Locator, selector: str, text: str = "") -> Row:
        """From Enter on `target`."""
        target.focus()
        return self.until(job, lambda: self.page.keyboard.press("Enter"), selector, text)

    def send(self, job: str, box: Locator, prompt: str, selector: str, text: str = "") -> Row:
        box.fill(prompt)
        return self.press(job, box, selector, text)

    def key(self, job: str, target: Locator, keys: str) -> Row:
        """The median of several keys, each until the next frame."""
        target.focus()
        times = []
        for key in keys.split():
            self.page.evaluate(_NEXT_KEY)
            self.page.keyboard.press(key)
            times.append(self.page.evaluate("stopwatch") / 1000)
        return Row(f"{job}, {self.size}", statistics.median(times))
