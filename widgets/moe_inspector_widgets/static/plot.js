const CONFIG = {
  displaylogo: false,
  showSendToCloud: false,
  showTips: false,
  typesetMath: false,
  modeBarButtonsToRemove: ["select2d", "lasso2d", "zoomIn2d", "zoomOut2d", "autoScale2d", "pan2d"],
};
const [LOW_WINDOW_PX, TALL_WINDOW_PX] = [768, 1080];

function heightOf({ height, meta }) {
  const tallness = Math.min(Math.max((innerHeight - LOW_WINDOW_PX) / (TALL_WINDOW_PX - LOW_WINDOW_PX), 0), 1);
  return Math.round(height + tallness * ((meta?.tall_height ?? height) - height));
}

function nameOf({ title, xaxis, yaxis }) {
  const axes = [yaxis?.title?.text, xaxis?.title?.text].filter(Boolean).join(" by ");
  return new DOMParser().parseFromString(title?.text || axes || "Plot", "text/html").body.textContent;
}

function themeOf(el) {
  const style = getComputedStyle(el);
  const color = style.getPropertyValue("--jp-ui-font-color1").trim() || style.color;
  const clear = "rgba(0,0,0,0)";
  return {
    paper_bgcolor: clear,
    plot_bgcolor: clear,
    font: { color, size: 12, family: style.getPropertyValue("--jp-ui-font-family") || "sans-serif" },
    modebar: { bgcolor: clear, color: "gray", activecolor: color },
  };
}

function render({ model, el }) {
  const add = (className) => el.appendChild(Object.assign(document.createElement("div"), { className }));
  const [canvas, outlines, notice] = ["", "mi-outlines", "mi-plot-notice"].map(add);
  const loader = libraryLoader(model, draw);
  const closing = new AbortController();
  const outline = () => drawOutlines(outlines, canvas, model.get("outlines"));
  let layout = null;
  let drawn = null;

  function takeSpec() {
    layout = JSON.parse(model.get("spec") || "null")?.layout;
    el.hidden = !layout; // Not by its style, which ipywidgets sets anew once this has run.
    if (!layout) return;
    el.setAttribute("aria-label", model.get("label") || nameOf(layout));
    el.setAttribute("role", layout.meta?.cells ? "application" : "figure");
    if (layout.meta?.cells) {
      el.tabIndex = 0;
      el.setAttribute("aria-description", CELL_KEYS);
    }
    draw();
  }

  function sayWhyNotDrawn() {
    if (!loader.hasGivenUp()) {
      notice.textContent = "Loading the plot…";
      return loader.start();
    }
    const button = Object.assign(document.createElement("button"), { textContent: "Try again", onclick: loader.tryAgain });
    notice.replaceChildren("This page could not load plotly.js. ", button);
  }

  async function draw() {
    if (!layout || !el.clientWidth) return;
    const look = { width: el.clientWidth, height: heightOf(layout), ...themeOf(el) };
    const wanted = { spec: model.get("spec"), look: JSON.stringify(look) };
    if (wanted.spec === drawn?.spec && wanted.look === drawn.look) return;
    el.style.minHeight = `${look.height}px`;
    el.setAttribute("aria-busy", !library.Plotly);
    if (!library.Plotly) return sayWhyNotDrawn();
    notice.replaceChildren();
    const isFirst = !drawn;
    drawn = wanted;
    const figure = JSON.parse(wanted.spec); // Afresh, since plotly writes into what it is given.
    const displayModeBar = layout.xaxis?.fixedrange || layout.meta?.cells ? false : "hover";
    await library.Plotly.react(canvas, figure.data, { ...figure.layout, ...look }, { ...CONFIG, displayModeBar });
    outline();
    if (!isFirst || closing.signal.aborted) return;
    canvas.on("plotly_afterplot", outline);
    canvas.on("plotly_relayout", outline);
    canvas.on("plotly_click", ({ points: [{ x, y }] }) => layout?.meta?.cells || model.send({ type: "click", x, y }));
  }

  const sizes = new ResizeObserver(() => requestAnimationFrame(draw));
  const themes = new MutationObserver(draw);
  // JupyterLab names the new theme before its stylesheet has arrived.
  const restyled = ({ target }) => target instanceof HTMLLinkElement && draw();
  sizes.observe(el);
  themes.observe(document.body, { attributeFilter: ["data-jp-theme-name", "data-vscode-theme-kind"] });
  document.addEventListener("load", restyled, { capture: true, signal: closing.signal });
  addEventListener("resize", draw, { signal: closing.signal });
  listenToCells(model, el, canvas, closing.signal);
  model.on("change:spec", takeSpec);
  model.on("change:outlines", outline);
  takeSpec();
  return () => {
    layout = null;
    closing.abort();
    loader.close();
    sizes.disconnect();
    themes.disconnect();
    model.off("change:spec", takeSpec);
    model.off("change:outlines", outline);
    if (drawn) library.Plotly.purge(canvas);
  };
}
