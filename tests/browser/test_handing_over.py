"""The Export menu's zip with inputs, and a recorded chat in an open notebook."""


def shots(lab, name):
    for theme, width in (("Light", 1200), ("Dark", 560)):
        lab.page.set_viewport_size({"width": width, "height": 800})
        lab.theme(theme)
        yield theme
        lab.page.screenshot(path=f"/var/tmp/ho_{name}_{theme}.png")
