// Shows HTML from the kernel. An element with data-action reports its clicks; one with data-copy copies.
async function copy(button) {
  const words = button.textContent;
  try {
    await navigator.clipboard.writeText(button.dataset.copy);
    button.textContent = "Copied";
  } catch {
    button.textContent = "Select the text and copy it";
  }
  setTimeout(() => (button.textContent = words), 1500);
}

function render({ model, el }) {
  el.classList.add("mi");

  // A click is lost if its button is replaced between press and release, as Cancel is while progress is drawn.
  let isPressed = false;
  let isOutdated = false;
  el.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    isPressed = true;
    const release = new AbortController();
    for (const type of ["pointerup", "pointercancel"]) {
      const catchUp = () => {
        isPressed = false;
        if (isOutdated) draw();
      };
      addEventListener(type, () => (release.abort(), setTimeout(catchUp)), { signal: release.signal, capture: true });
    }
  });

  function draw() {
    isOutdated = isPressed;
    if (isPressed) return;
    const focused = el.contains(document.activeElement) ? { ...document.activeElement.dataset } : null;
    el.innerHTML = model.get("html");
    const same = ({ dataset }) => dataset.action === focused.action && dataset.value === focused.value;
    if (focused) [...el.querySelectorAll("[data-action]")].find(same)?.focus({ preventScroll: true });
    if (el.matches(".mi-scrolls, .mi-worst")) reveal();
  }

  // Scrolls a list, and never the page, to a card or a row that has just been selected and to the details under it.
  let revealed;
  function reveal() {
    const card = el.querySelector(el.matches(".mi-worst") ? ".mi-selected" : ".mi-finding.mi-selected");
    if (card && card.dataset.value !== revealed) {
      const end = card.nextElementSibling?.matches(".mi-details") ? card.nextElementSibling : card;
      const list = el.getBoundingClientRect();
      const hidden = Math.max(end.getBoundingClientRect().bottom - list.bottom, 0);
      const headings = el.querySelector(".mi-headings")?.offsetHeight ?? 0; // They stay over the top of the list.
      el.scrollTop += Math.min(card.getBoundingClientRect().top - list.top - headings, hidden);
    }
    revealed = card?.dataset.value;
  }

  function act(event) {
    const target = event.target.closest("[data-action], [data-copy]");
    if (!target) return;
    if (target.dataset.copy !== undefined) copy(target);
    else model.send({ action: target.dataset.action, value: target.dataset.value ?? "" });
  }

  el.addEventListener("click", (event) => {
    // Dragging over a finding selects its text, and should not also redraw it.
    if (event.target.closest("button") || getSelection().isCollapsed || !el.contains(getSelection().anchorNode)) act(event);
  });
  el.addEventListener("keydown", (event) => {
    if (!["Enter", " "].includes(event.key) || !event.target.matches("[data-action], [data-copy]")) return;
    event.preventDefault();
    event.stopPropagation();
    act(event);
  });
  model.on("change:html", draw);
  draw();
  return () => model.off("change:html", draw);
}
