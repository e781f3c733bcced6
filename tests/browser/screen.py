"""The inspector as a user sees and works it."""

from playwright.sync_api import expect

from tests.browser.lab import PATIENCE_SECONDS

expect.set_options(timeout=PATIENCE_SECONDS * 1000)


class Screen:
    def __init__(self, lab, source="", setup=""):
        self.page = lab.page
        arguments = repr(str(source)) if source else ""
        code = f"from moe_inspector_widgets import Inspector\n{setup}\ninspector = Inspector({arguments})\ninspector"
        self.root = lab.run(code).locator(".mi-inspector").last
        self.root.wait_for()

    @classmethod
    def at(cls, root):
        """The inspector or panel that is already on a page."""
        screen = cls.__new__(cls)
        screen.page, screen.root = root.page, root
        return screen

    def __call__(self, selector):
        return self.root.locator(selector).locator("visible=true")

    def open_tab(self, title):
        self.root.locator(".lm-TabBar-tab", has_text=title).click()

    def choose(self, label, option):
        self(f".widget-dropdown:has(label:text-is('{label}')) select").select_option(label=option)

    def traces(self, plot):
        """What plotly has drawn."""
        self(f"{plot} :is(.hm image, .bars .point, .scatter .point, .scatter .js-line)").first.wait_for()
        return self(f"{plot} .js-plotly-plot").evaluate("plot => plot.data")

    def trace(self, plot, name):
        """The trace of this name, once the plot has one."""
        self.traces(plot)
        return self.page.wait_for_function(
            "([plot, name]) => plot.data.find((trace) => trace.name === name)",
            arg=[self(f"{plot} .js-plotly-plot").element_handle(), name],
        ).json_value()

    def click_column(self, plot, x):
        """In a plot that reports the column under the pointer, at whatever height."""
        self.click_cell(plot, x, None)

    def click_cell(self, plot, x, y):
        self.settle()  # A progress line that goes would move the plot.
        self.traces(plot)
        self(plot).scroll_into_view_if_needed()
        left, top = self(f"{plot} .js-plotly-plot").evaluate(
            """(plot, [x, y]) => {
                const {xaxis, yaxis} = plot._fullLayout, box = plot.getBoundingClientRect();
                const down = y === null ? 20 : yaxis.l2p(y);
                return [box.left + xaxis._offset + xaxis.l2p(x), box.top + yaxis._offset + down];
            }""",
            [x, y],
        )
        self.page.mouse.move(left, top)
        # Plotly reports a click at the last point that it saw hovered, and it throttles hovering.
        self.page.wait_for_function(
            "([plot, x, y]) => plot._hoverdata?.[0]?.x === x && (y === null || plot._hoverdata[0].y === y)",
            arg=[self(f"{plot} .js-plotly-plot").element_handle(), x, y],
        )
        self.page.mouse.click(left, top)

    def settle(self):
        expect(self(".mi-busy")).to_have_count(0)
