// Every page works without this script. It refreshes what changes, and hides what does not apply.
"use strict";

const REFRESH_MS = 2000, TYPING_MS = 400;

// The console's own answer, as a document that runs nothing. Null if there is none, or the sign-in has expired.
async function fetched(address, options) {
  const answer = await fetch(address, { redirect: "error", ...options }).catch(() => null);
  const text = answer?.ok ? await answer.text().catch(() => null) : null;
  document.getElementById("offline").hidden = text !== null;
  return text === null ? null : new DOMParser().parseFromString(text, "text/html");
}

// Only a change replaces anything, and a link keeps the keyboard's focus.
function show(element, fresh) {
  if (element.innerHTML === fresh.innerHTML) return;
  const focused = element.contains(document.activeElement) && document.activeElement.getAttribute("href");
  element.replaceChildren(...fresh.childNodes);
  if (focused) element.querySelector(`a[href="${CSS.escape(focused)}"]`)?.focus();
}

async function refresh(element) {
  const page = document.hidden ? null : await fetched(element.dataset.live, { headers: { "X-Refresh": "1" } });
  const fresh = page?.getElementById(element.id);
  if (fresh && !fresh.dataset.live) return location.reload(); // it is over, and the whole page differs
  if (fresh) show(element, fresh);
  setTimeout(refresh, REFRESH_MS, element);
}

function showFieldsOfKinds(form) {
  for (const query of form.querySelectorAll(".query")) {
    const kind = query.querySelector("select").value;
    for (const field of query.querySelectorAll("[data-kinds]")) {
      field.hidden = !kind || !field.dataset.kinds.split(" ").includes(kind);
    }
  }
}

// One post at a time, so that an older draft cannot overtake a newer one.
function followComposer(form) {
  let timer, last = Promise.resolve();
  const post = async () => {
    const page = await fetched(form.getAttribute("action"), { method: "POST", body: new URLSearchParams(new FormData(form)) });
    if (page) show(document.getElementById("plan"), page.getElementById("plan"));
  };
  form.addEventListener("input", () => {
    showFieldsOfKinds(form);
    clearTimeout(timer);
    timer = setTimeout(() => { last = last.then(post); }, TYPING_MS);
  });
  form.addEventListener("submit", () => clearTimeout(timer));
  form.querySelector("[data-without-script]").hidden = true;
  showFieldsOfKinds(form);
}

// A server that stops reading a long upload leaves the browser with no page to show.
function limitUpload(form) {
  const fields = [...form.querySelectorAll("[type=file]")];
  form.addEventListener("change", () => {
    const bytes = fields.flatMap(field => [...field.files]).reduce((sum, file) => sum + file.size, 0);
    fields[0].setCustomValidity(bytes > form.dataset.limit * 2 ** 20 ? `The files may have ${form.dataset.limit} MiB in all.` : "");
  });
}

function sayWhileSlow(form) {
  const button = form.querySelector("button"), text = button.textContent;
  form.addEventListener("submit", () => Object.assign(button, { textContent: form.dataset.slow, disabled: true }));
  addEventListener("pageshow", () => Object.assign(button, { textContent: text, disabled: false }));
}

for (const element of document.querySelectorAll("[data-live]")) {
  setTimeout(refresh, "atOnce" in element.dataset ? 0 : REFRESH_MS, element);
}
document.querySelectorAll("#composer").forEach(followComposer);
document.querySelectorAll("[data-limit]").forEach(limitUpload);
document.querySelectorAll("[data-slow]").forEach(sayWhileSlow);
