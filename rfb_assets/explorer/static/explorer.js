// Progressive enhancement: autocomplete, progress messages, downloads without navigation, and map highlighting.

const progress = document.getElementById("progress");
const statusMessages = progress.dataset;
let timers = [];

function showStatus(text = "", { busy = false } = {}) {
  timers.forEach(clearTimeout);
  timers = text && !busy ? [setTimeout(showStatus, 8000)] : [];
  progress.textContent = text;
  progress.classList.toggle("busy", busy);
}

// The status is delayed, so that it does not flash during a fast navigation.
function scheduleLoadingStatus() {
  showStatus();
  timers.push(setTimeout(() => {
    showStatus(statusMessages.loading, { busy: true });
    timers.push(setTimeout(() => showStatus(statusMessages.slow, { busy: true }), 3000));
  }, 250));
}

function createElement(tag, text, attributes = {}) {
  const element = document.createElement(tag);
  element.textContent = text;
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

// A relative URL inherits the user and token of the page's URL, which fetch rejects. The browser resends them anyway.
function fetchWithoutUserInfo(url, options) {
  return fetch(Object.assign(new URL(url, location.href), { username: "", password: "" }), options);
}

function initSearchBox(form) {
  const input = form.querySelector("[role=combobox]");
  const list = form.querySelector("[role=listbox]");
  let requestController = new AbortController();
  let debounceTimer;

  const getSelectedOption = () => list.querySelector("[aria-selected=true]");

  function renderSuggestions(suggestions) {
    list.replaceChildren(...suggestions.map((suggestion, index) => {
      const option = createElement("li", "", { role: "option", id: `${list.id}-${index}`, "data-url": suggestion.url });
      option.append(createElement("b", suggestion.label), createElement("small", suggestion.type));
      if (suggestion.detail) option.append(createElement("small", suggestion.detail));
      return option;
    }));
    list.hidden = !suggestions.length;
    input.ariaExpanded = String(!list.hidden);
    input.removeAttribute("aria-activedescendant");
  }

  function cancelRequest() {
    clearTimeout(debounceTimer);
    requestController.abort();
  }

  function closeSuggestions() {
    cancelRequest();
    renderSuggestions([]);
  }

  async function fetchSuggestions() {
    requestController = new AbortController();
    try {
      const response = await fetchWithoutUserInfo(`/sugestoes?${new URLSearchParams(new FormData(form))}`, { signal: requestController.signal });
      renderSuggestions(response.ok ? await response.json() : []);
    } catch (error) {
      // Submitting the form still works, and its response reports the error.
      if (error.name !== "AbortError") renderSuggestions([]);
    }
  }

  function selectOption(option) {
    getSelectedOption()?.removeAttribute("aria-selected");
    option.ariaSelected = "true";
    option.scrollIntoView({ block: "nearest" });
    input.setAttribute("aria-activedescendant", option.id);
  }

  function openSuggestion(option) {
    closeSuggestions();
    scheduleLoadingStatus();
    location.assign(option.dataset.url);
  }

  input.addEventListener("input", () => {
    cancelRequest();
    if (input.value.trim()) debounceTimer = setTimeout(fetchSuggestions, 80);
    else renderSuggestions([]);
  });
  input.addEventListener("blur", closeSuggestions);
  input.addEventListener("keydown", (event) => {
    if (event.key === "ArrowDown" && list.hidden && input.value.trim()) fetchSuggestions();
    else if (list.hidden) return;
    else if (event.key === "ArrowDown") selectOption(getSelectedOption()?.nextElementSibling ?? list.firstElementChild);
    else if (event.key === "ArrowUp") selectOption(getSelectedOption()?.previousElementSibling ?? list.lastElementChild);
    else if (event.key === "Enter" && getSelectedOption()) openSuggestion(getSelectedOption());
    else if (event.key === "Escape") closeSuggestions();
    else return;
    event.preventDefault();
  });
  list.addEventListener("mousedown", (event) => event.preventDefault()); // otherwise blur closes the list before the click
  list.addEventListener("click", (event) => {
    const option = event.target.closest("[role=option]");
    if (option) openSuggestion(option);
  });
}

// Save `blob` as `name`, and return a link that saves it again. The link's URL must be revoked.
function saveBlob(blob, name) {
  const link = createElement("a", "", { href: URL.createObjectURL(blob), download: name });
  link.click();
  return link;
}

// Save the response from `url` as a file and return { summary }, or return { errorElements } from its error page.
// A JSON response is a report and its file in base64, and returns { report, link }.
async function downloadFile(control, url, options) {
  control.ariaBusy = "true";
  showStatus(statusMessages.preparing, { busy: true });
  try {
    const response = await fetchWithoutUserInfo(url, options);
    if (!response.ok) {
      const page = new DOMParser().parseFromString(await response.text(), "text/html");
      const errorElements = [...page.querySelectorAll(".problem > *")];
      return { errorElements: errorElements.length ? errorElements : [createElement("p", statusMessages.offline)] };
    }
    if (response.headers.get("Content-Type") === "application/json") {
      const { report, file, name, type } = await response.json();
      const text = atob(file), bytes = new Uint8Array(text.length).map((_, index) => text.charCodeAt(index));
      return { report, link: saveBlob(new Blob([bytes], { type }), name) };
    }
    const name = decodeURIComponent(response.headers.get("Content-Disposition").split("''")[1]);
    const link = saveBlob(await response.blob(), name);
    setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
    return { summary: decodeURIComponent(response.headers.get("X-Summary") ?? "") };
  } catch {
    return { errorElements: [createElement("p", statusMessages.offline)] };
  } finally {
    control.ariaBusy = null;
    showStatus();
  }
}

async function downloadLinkTarget(link) {
  if (link.ariaBusy) return;
  const { errorElements } = await downloadFile(link, link.href);
  showStatus(errorElements ? errorElements.slice(0, 2).map((part) => part.textContent).join(" ") : statusMessages.ready);
}

function initUploadForm(form) {
  const outcome = document.getElementById("outcome");
  const { arquivo: file, coluna: column } = form.elements;
  const reportCard = document.getElementById("report");
  const headers = reportCard ? { Accept: "application/json" } : {};
  let suggestedColumn = null;

  function clearReport() {
    URL.revokeObjectURL(reportCard?.querySelector("[data-workbook]")?.href);
    reportCard?.replaceChildren();
  }

  function showReport(html, { href, download }) {
    reportCard.innerHTML = html;
    Object.assign(reportCard.querySelector("[data-workbook]"), { href, download });
    reportCard.focus({ preventScroll: true });
    scrollTo(0, 0);
  }

  async function uploadFile() {
    if (form.ariaBusy) return;
    outcome.replaceChildren();
    clearReport();
    const { errorElements, summary, report, link } = file.files[0].size > Number(form.dataset.limit)
      ? { errorElements: [createElement("p", form.dataset.tooLarge)] }
      : await downloadFile(form, form.action, { method: "POST", headers, body: new FormData(form) });
    if (report) return showReport(report, link);
    const [title, ...rest] = errorElements ?? [createElement("p", statusMessages.ready), createElement("p", summary)];
    outcome.replaceChildren(createElement("strong", title.textContent), ...rest);
    outcome.classList.toggle("failed", Boolean(errorElements));
    for (const suggestion of outcome.querySelectorAll(".examples span")) {
      const button = createElement("button", suggestion.textContent);
      button.addEventListener("click", () => (column.value = suggestedColumn = button.textContent));
      suggestion.replaceWith(button);
    }
  }

  function handleFileChange() {
    // A suggestion belongs to the previous file. A typed column is kept.
    if (column.value === suggestedColumn) column.value = "";
    suggestedColumn = null;
    if (file.files.length) form.requestSubmit();
  }

  form.addEventListener("submit", (event) => {
    event.preventDefault();
    uploadFile();
  });
  file.addEventListener("change", handleFileChange);
  addEventListener("dragover", (event) => {
    event.preventDefault();
    form.classList.add("dragging");
  });
  addEventListener("dragleave", () => form.classList.remove("dragging"));
  addEventListener("drop", (event) => {
    event.preventDefault();
    form.classList.remove("dragging");
    if (!event.dataTransfer.files.length) return;
    file.files = event.dataTransfer.files;
    handleFileChange();
  });
}

// Highlight the hovered or focused municipality on both the map and the list.
function initMapHighlight(canvas) {
  const tooltip = createElement("div", "", { class: "tip", hidden: "", "aria-hidden": "true" });
  const outline = document.createElementNS(canvas.firstElementChild.namespaceURI, "path");
  outline.classList.add("outline");
  canvas.after(tooltip);

  function highlightMunicipality(event) {
    const municipalityId = event.target.closest?.("[data-town]")?.dataset.town;
    const shape = municipalityId && canvas.querySelector(`[data-town="${municipalityId}"]`);
    document.querySelector("li.chosen")?.classList.remove("chosen");
    if (!shape) return outline.remove();
    document.querySelector(`li[data-town="${municipalityId}"]`)?.classList.add("chosen");
    outline.setAttribute("d", shape.lastElementChild.getAttribute("d"));
    shape.parentNode.append(outline);
  }

  addEventListener("pointerover", highlightMunicipality);
  addEventListener("focusin", highlightMunicipality);
  canvas.addEventListener("pointerleave", () => (tooltip.hidden = true));
  canvas.addEventListener("pointermove", (event) => {
    const shape = event.target.closest("[data-town]");
    tooltip.hidden = !shape || event.pointerType === "touch";
    if (tooltip.hidden) return;
    // The <title> is removed, so that the browser does not also show its native tooltip.
    const title = shape.querySelector("title");
    shape.dataset.title ??= title.textContent;
    title?.remove();
    tooltip.textContent = shape.dataset.title;
    Object.assign(tooltip.style, { left: `${event.clientX}px`, top: `${event.clientY}px` });
  });
}

// Blank fields are omitted, so that the URL stays short enough to share.
function initSearchForm(form) {
  form.addEventListener("formdata", ({ formData }) => {
    for (const [name, value] of [...formData]) if (value === "") formData.delete(name);
  });
}

// If the request fails, the element keeps its lower bound.
async function loadTotal(element) {
  element.ariaBusy = "true";
  const response = await fetchWithoutUserInfo(element.dataset.url).catch(() => null);
  if (response?.ok) element.textContent = (await response.json()).text;
  element.ariaBusy = null;
}

document.querySelectorAll("form.search-form").forEach(initSearchForm);
document.querySelectorAll("#total[data-url]").forEach(loadTotal);
document.querySelectorAll("form.box").forEach(initSearchBox);
document.querySelectorAll("form.upload").forEach(initUploadForm);
document.querySelectorAll(".canvas").forEach(initMapHighlight);

addEventListener("click", (event) => {
  const link = event.target.closest("a[href]:not([href^='#'], [target], [download])");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  if ("download" in link.dataset) {
    event.preventDefault();
    downloadLinkTarget(link);
  } else {
    scheduleLoadingStatus();
  }
});
addEventListener("submit", (event) => event.defaultPrevented || scheduleLoadingStatus());
// The back/forward cache restores the loading status and the changed filters, so both are reset.
addEventListener("pageshow", () => {
  showStatus();
  document.querySelector("form.state-filter, form.search-form")?.reset();
});
