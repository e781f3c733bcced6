// A text box with a button. Enter presses it. In a box of several lines, Shift+Enter or a trailing backslash starts a line.
const MOST_CHARACTERS = 1_000_000;

function make(tag, properties = {}) {
  return Object.assign(document.createElement(tag), properties);
}

function makeButton(properties) {
  return make("button", { type: "button", className: "jupyter-button widget-button", ...properties });
}

// `divert` may take a text that is too long for the box, and then returns true.
function render({ model, el }, divert = () => false) {
  const hasLines = model.get("lines") > 0;
  const id = `mi-entry-${Math.random().toString(36).slice(2)}`;
  const label = make("label", { htmlFor: id });
  const field = hasLines ? make("textarea", { rows: model.get("lines") }) : make("input", { type: "text" });
  const button = makeButton({ onclick: submit });
  Object.assign(field, { id, spellcheck: false, autocomplete: "off" });
  el.classList.add("mi-entry");
  el.append(label, field, button);

  function submit() {
    if (!button.disabled) model.send({ type: "submit", value: field.value.toWellFormed?.() ?? field.value });
  }

  function grow() {
    if (!hasLines || !field.offsetWidth) return;
    field.style.height = "auto";
    if (field.value) field.style.height = `${field.scrollHeight + field.offsetHeight - field.clientHeight}px`;
  }

  function showText() {
    if (field.value !== model.get("value")) field.value = model.get("value");
    grow();
  }

  function showRest() {
    label.textContent = model.get("label");
    button.textContent = model.get("verb");
    button.classList.toggle("mod-primary", model.get("is_primary"));
    button.disabled = model.get("disabled") || !model.get("can_submit");
    field.placeholder = model.get("placeholder");
    field.readOnly = model.get("disabled"); // Not disabled, which would drop the focus.
  }

  field.addEventListener("input", () => {
    if (divert(field.value)) field.value = "";
    model.set("value", field.value.slice(0, MOST_CHARACTERS));
    model.save_changes();
    showText();
  });
  field.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.isComposing) return;
    event.stopPropagation();
    event.preventDefault();
    if (!hasLines || !(event.shiftKey || field.value.slice(0, field.selectionStart).endsWith("\\"))) return submit();
    // JupyterLab has already cancelled what Shift+Enter would type. Typed this way, the line can also be undone.
    document.execCommand("insertLineBreak");
  });

  let width = 0;
  const sizes = new ResizeObserver(() => el.clientWidth !== width && ((width = el.clientWidth), requestAnimationFrame(grow)));
  sizes.observe(el);
  const rest = ["label", "verb", "is_primary", "disabled", "can_submit", "placeholder"].map((name) => `change:${name}`);
  model.on("change:value", showText);
  rest.forEach((event) => model.on(event, showRest));
  showText();
  showRest();
  return () => {
    sizes.disconnect();
    model.off("change:value", showText);
    rest.forEach((event) => model.off(event, showRest));
  };
}
