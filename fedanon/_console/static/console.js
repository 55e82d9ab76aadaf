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

// A reload would break off the form that is being sent.
let isSending = false;
addEventListener("submit", () => { isSending = true; });
addEventListener("pageshow", () => { isSending = false; });

async function refresh(element) {
  const page = document.hidden ? null : await fetched(element.dataset.live, { headers: { "X-Refresh": "1" } });
  const fresh = isSending ? null : page?.getElementById(element.id);
  if (fresh && !fresh.dataset.live) return location.reload(); // it is over, and the whole page differs
  if (fresh) show(element, fresh);
  setTimeout(refresh, REFRESH_MS, element);
}

function showFieldsOfKinds(form) {
  for (const part of form.querySelectorAll(".kinded")) {
    const kind = part.querySelector("[data-kind]").value;
    for (const field of part.querySelectorAll("[data-kinds]")) {
      field.hidden = !kind || !field.dataset.kinds.split(" ").includes(kind);
    }
  }
}

// One post at a time. The last one, as the page is left, cannot wait its turn, so each says when it was edited.
function followComposer(form) {
  const address = form.getAttribute("action"), typed = () => new URLSearchParams(new FormData(form));
  const redraw = form.querySelector("[data-without-script]");
  let timer, kept = "0", last = Promise.resolve();
  const post = async () => {
    const edited = form.elements.edited.value, page = await fetched(address, { method: "POST", body: typed() });
    if (!page) return;
    kept = edited;
    show(document.getElementById("plan"), page.getElementById("plan"));
  };
  form.addEventListener("input", ({ target }) => {
    form.elements.edited.value = Date.now();
    showFieldsOfKinds(form);
    clearTimeout(timer);
    timer = setTimeout(() => { last = last.then(post); }, TYPING_MS);
    // Which columns a follow-up keeps is for the console to say.
    const isFollowUp = form.elements["view.kind"].value === "follow-up";
    if ("redraws" in target.dataset && (isFollowUp || "follows" in form.dataset)) form.requestSubmit(redraw);
  });
  form.addEventListener("submit", () => {
    clearTimeout(timer);
    kept = form.elements.edited.value = Date.now().toString();
  });
  const keep = () => {
    if (kept !== form.elements.edited.value && navigator.sendBeacon(address, typed())) kept = form.elements.edited.value;
  };
  addEventListener("pagehide", keep);
  document.addEventListener("visibilitychange", keep);
  document.addEventListener("click", ({ target }) => target.closest("a") && keep());
  // So that a reload finds this draft, and not another that is newer.
  history.replaceState(null, "", `${address}?draft=${form.elements.draft.value}${location.hash}`);
  redraw.hidden = true;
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
