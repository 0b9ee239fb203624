// Opens a run in the trace viewer. Its data is in the element after its button.

/** @type {[before: string, after: string]} */
const [before, after] = JSON.parse(document.getElementById("viewer")?.textContent ?? "");

document.getElementById("cases")?.addEventListener("click", ({ target }) => {
  const dialog = document.querySelector("dialog");
  const [heading, frame] = [dialog?.querySelector("strong"), dialog?.querySelector("iframe")];
  if (!(target instanceof HTMLButtonElement && dialog && heading && frame)) return;
  heading.textContent = target.value;
  frame.srcdoc = before + target.nextElementSibling?.textContent + after;
  dialog.showModal();
});
