// Asks the kernel for news while a job runs, one question at a time: often at first, since most jobs are short.
const FIRST_PAUSE_MS = 15;
const LONGEST_PAUSE_MS = 200;
// A question goes unanswered while a cell runs, and for good if the connection drops.
const UNANSWERED_MS = 3000;

function renderStatus({ model, el }) {
  let timer;
  let isOpen = true;
  let pause = FIRST_PAUSE_MS;

  function askAfter(milliseconds) {
    clearTimeout(timer);
    if (!model.get("busy")) return;
    timer = setTimeout(() => {
      askAfter(UNANSWERED_MS);
      model.send({ action: "ask", value: "" });
    }, milliseconds);
  }

  // The first question lets the work start, so it waits for the frame that shows the progress line.
  function started() {
    pause = FIRST_PAUSE_MS;
    askAfter(LONGEST_PAUSE_MS);
    requestAnimationFrame(() => isOpen && askAfter(0));
  }

  const answered = () => askAfter((pause = Math.min(pause * 1.4, LONGEST_PAUSE_MS)));
  model.on("change:busy", started);
  model.on("msg:custom", answered);
  started();
  const stopDrawing = render({ model, el });
  return () => {
    isOpen = false;
    clearTimeout(timer);
    model.off("change:busy", started);
    model.off("msg:custom", answered);
    stopDrawing();
  };
}
