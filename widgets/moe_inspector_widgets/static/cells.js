// Choosing the cells of a heatmap, and outlining the chosen ones.
// Plotly's own click reports the last cell that it saw hovered, which can be a neighbour, so the pointer is read here.
const RING_REACH_PX = 14;
const DRAG_PX = 5;
const SMALLEST_OUTLINE_PX = 9;
const ROW_GAP_PX = 6;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const SHIFT_STEPS = 10;
const CELL_KEYS = "The arrow keys choose a cell, ten at a time with Shift. Enter goes to the next marked one.";

function drawOutlines(layer, canvas, runs) {
  const { xaxis, yaxis } = canvas._fullLayout ?? {};
  const isInView = (axis, from, to) => to >= Math.min(...axis.range) && from <= Math.max(...axis.range);
  const span = (axis, from, to, gap) => {
    const [start, end] = [from - 0.5, to + 0.5].map((at) => Math.min(Math.max(axis.l2p(at), 0), axis._length));
    const size = Math.max(Math.abs(end - start) - gap, SMALLEST_OUTLINE_PX);
    return [`${axis._offset + (start + end - size) / 2}px`, `${size}px`];
  };
  const shown = xaxis ? runs.filter(([first, last, y]) => isInView(xaxis, first, last) && isInView(yaxis, y, y)) : [];
  layer.replaceChildren(
    ...shown.map(([first, last, y]) => {
      const outline = Object.assign(document.createElement("div"), { className: "mi-outline" });
      [outline.style.left, outline.style.width] = span(xaxis, first, last, 0);
      [outline.style.top, outline.style.height] = span(yaxis, y, y, ROW_GAP_PX);
      Object.assign(outline.dataset, { first, last, y });
      return outline;
    }),
  );
}

function listenToCells(model, el, canvas, signal) {
  const meta = () => canvas.layout?.meta ?? {};
  const rows = () => canvas.data[0].z;
  const exists = ([x, y]) => (rows()[y]?.[x] ?? null) !== null;
  // Keys can come faster than the kernel answers, so they go on from the last cell that was asked for.
  let cursor = null;

  function choose(cell) {
    if (!cell) return;
    cursor = cell;
    model.send({ type: "click", x: cell[0], y: cell[1] });
  }

  function cellUnder({ clientX, clientY }) {
    const { xaxis, yaxis } = canvas._fullLayout;
    const box = canvas.getBoundingClientRect();
    const [left, top] = [clientX - box.left - xaxis._offset, clientY - box.top - yaxis._offset];
    const under = [Math.round(xaxis.p2l(left)), Math.round(yaxis.p2l(top))];
    const distance = ([x, y]) => Math.hypot(xaxis.l2p(x) - left, yaxis.l2p(y) - top);
    const [ring] = (meta().rings ?? []).filter((at) => distance(at) <= RING_REACH_PX).sort((a, b) => distance(a) - distance(b));
    const isInside = left >= 0 && left <= xaxis._length && top >= 0 && top <= yaxis._length;
    return ring ?? (isInside && exists(under) ? under : null);
  }

  function firstCell() {
    const y = rows().findIndex((row) => row.some((shade) => shade !== null));
    return [rows()[y].findIndex((shade) => shade !== null), y];
  }

  function stepped([x, y], [dx, dy], steps) {
    let found = null;
    for (x += dx, y += dy; steps && y in rows() && x in rows()[y]; x += dx, y += dy) {
      if (exists([x, y])) [found, steps] = [[x, y], steps - 1];
    }
    return found;
  }

  function nextMarked(from) {
    const marked = meta().marked ?? [];
    return (from && marked.find(([x, y]) => y > from[1] || (y === from[1] && x > from[0]))) || marked[0] || from || firstCell();
  }

  function press(down) {
    if (!meta().cells || down.button !== 0) return;
    const release = (up) => {
      if (Math.hypot(up.clientX - down.clientX, up.clientY - down.clientY) > DRAG_PX) return;
      el.focus({ preventScroll: true, focusVisible: false });
      choose(cellUnder(down));
    };
    addEventListener("pointerup", release, { once: true, capture: true, signal });
  }

  function type(event) {
    const isOurs = event.key in ARROWS || ["Enter", " "].includes(event.key);
    if (!meta().cells || !isOurs || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    event.stopPropagation();
    const [outlined] = model.get("outlines");
    const from = cursor ?? (outlined && [outlined[0], outlined[2]]);
    if (!(event.key in ARROWS)) choose(nextMarked(from));
    else choose(from ? stepped(from, ARROWS[event.key], event.shiftKey ? SHIFT_STEPS : 1) : firstCell());
  }

  el.addEventListener("pointerdown", press, { capture: true, signal });
  el.addEventListener("keydown", type, { signal });
  el.addEventListener("blur", () => (cursor = null), { signal });
}
