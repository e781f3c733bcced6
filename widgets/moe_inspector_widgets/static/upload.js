// Adds an upload to a text box. A file goes to the kernel in pieces, each when the last has been taken.
const PIECE_BYTES = 2 * 2 ** 20;
const LONGEST_PASTE = 200_000;

function renderWithUpload({ model, el }) {
  const chooser = make("input", { type: "file", hidden: true });
  const button = makeButton({ textContent: model.get("upload_verb"), onclick: () => chooser.click() });
  const news = make("span", { className: "mi-upload", role: "status" });
  const bar = make("progress", { ariaLabel: "Upload" });
  const cancel = makeButton({ textContent: "Cancel", onclick: () => giveUp("The upload was cancelled.") });
  const megabytes = (bytes) => `${Math.ceil(bytes / 1e6)} MB`;
  let upload = null;

  function start(file) {
    if (!file) return;
    if (!file.size) return giveUp(`${file.name} is empty.`);
    if (file.size > model.get("most_bytes")) {
      return giveUp(`${file.name} is over ${megabytes(model.get("most_bytes"))}. Use moe-inspector explain in a terminal.`);
    }
    upload = { id: Math.random(), file, sent: 0 };
    Object.assign(bar, { max: file.size, value: 0 });
    news.replaceChildren(bar, `Uploading ${file.name} (${megabytes(file.size)})`, cancel);
    sendPiece(upload);
  }

  async function sendPiece(current) {
    const { id, file, sent } = current;
    const piece = await file.slice(sent, sent + PIECE_BYTES).arrayBuffer().catch(() => null);
    if (current !== upload) return;
    if (!piece?.byteLength) return giveUp(`${file.name} cannot be read.`);
    current.sent += piece.byteLength;
    model.send({ type: "piece", upload: id, name: file.name, size: file.size, start: sent }, undefined, [piece]);
  }

  function answered(message) {
    if (message.upload !== upload?.id) return;
    if (!message.is_taken) return giveUp(`A part of ${upload.file.name} was lost. Upload it again.`);
    bar.value = upload.sent;
    if (upload.sent < upload.file.size) return sendPiece(upload);
    upload = null;
    news.replaceChildren();
  }

  function giveUp(reason) {
    if (upload) model.send({ type: "cancel" });
    upload = null;
    news.textContent = reason;
  }

  function divert(text) {
    if (text.length > LONGEST_PASTE) start(new File([text], "a long paste"));
    return text.length > LONGEST_PASTE;
  }

  const stopDrawing = render({ model, el }, divert);
  el.append(button, news, chooser);
  chooser.addEventListener("change", () => {
    start(chooser.files[0]);
    chooser.value = ""; // Or the same file could not be chosen twice.
  });
  // Before the box has it, since the page would take seconds to lay it out.
  el.addEventListener("paste", (event) => divert(event.clipboardData.getData("text")) && event.preventDefault());
  for (const type of ["dragover", "drop"]) {
    el.addEventListener(type, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      event.stopPropagation();
      if (type === "drop") start(event.dataTransfer.files[0]);
    });
  }
  model.on("msg:custom", answered);
  return () => {
    model.off("msg:custom", answered);
    stopDrawing();
  };
}
