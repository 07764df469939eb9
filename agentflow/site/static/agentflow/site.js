// Conveniences only: every page and form works without this file.
"use strict";

const $ = (selector) => document.querySelector(selector);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];

// This file is at static/agentflow/ under whatever prefix the site has.
const home = new URL("../..", document.currentScript.src).pathname;

// The server shows times in this zone from the next request on.
document.cookie = `zone=${encodeURIComponent(Intl.DateTimeFormat().resolvedOptions().timeZone)}; path=${home}; max-age=31536000; samesite=lax`;
$("#mistakes")?.focus();

// On a phone, a row of tabs scrolls sideways.
function showCurrentTab(bar) {
  const tab = bar.querySelector("[aria-current]")?.getBoundingClientRect();
  if (tab) bar.scrollLeft += tab.left - (innerWidth - tab.width) / 2;
}
all(".top nav").forEach(showCurrentTab);
addEventListener("resize", () => all(".top nav").forEach(showCurrentTab));
document.addEventListener("htmx:oobAfterSwap", ({ target }) => target.id === "sections" && showCurrentTab(target));

// Live updates. A hint makes htmx read the page again, and swap those of its `data-live` parts that changed.
function listen(live) {
  const AIMING_MS = 1500;
  const SILENCE_MS = 30_000;
  const comparable = (part) => part.outerHTML.replace(/ hx-swap-oob="[^"]*"|<input[^>]*csrfmiddlewaretoken[^>]*>/g, "");
  const shown = new Map(all("[data-live]").map((part) => [part.id, comparable(part)]));
  const refresh = () => htmx.trigger(live, "changed");
  let source, retry, silence, pointer = { at: -AIMING_MS };

  live.setAttribute("hx-select-oob", [...shown.keys()].map((id) => `#${id}`).join(","));
  // A finger does not move before it lands.
  for (const kind of ["pointermove", "pointerdown"]) {
    document.addEventListener(kind, (event) => (pointer = { at: performance.now(), over: event.target }));
  }

  document.addEventListener("htmx:oobBeforeSwap", ({ detail }) => {
    const old = detail.target;
    const fresh = detail.fragment.querySelector(`#${old.id}`);
    const markup = comparable(fresh);
    // Nothing moves under a pointer that is aiming at it, and no selection is lost.
    const aiming = performance.now() - pointer.at < AIMING_MS && old.contains(pointer.over);
    const selecting = !getSelection().isCollapsed && old.contains(getSelection().anchorNode);
    if (markup === shown.get(old.id)) {
      detail.shouldSwap = false;
    } else if (aiming || selecting) {
      detail.shouldSwap = false;
      clearTimeout(retry);
      retry = setTimeout(refresh, AIMING_MS);
    } else {
      shown.set(old.id, markup);
      for (const fold of all("details[id][open]", old)) fresh.querySelector(`#${fold.id}`)?.setAttribute("open", "");
      for (const box of all("input[id]:checked", old)) fresh.querySelector(`#${box.id}`)?.setAttribute("checked", "");
      offerCopying(fresh);
    }
  });
  const isSignIn = (address) => Boolean(address) && new URL(address).pathname === $("#signed-out").dataset.signIn;
  const warn = (which) => all(".stale").forEach((notice) => (notice.hidden = notice.id !== which));
  document.addEventListener("htmx:afterRequest", ({ detail }) => {
    warn(isSignIn(detail.xhr?.responseURL) ? "signed-out" : detail.successful ? null : "stale");
    if (detail.successful) watchForSilence();
  });

  // A frozen server, or a network that drops everything, closes no connection. A sound stream speaks every 10 seconds.
  function watchForSilence() {
    clearTimeout(silence);
    silence = setTimeout(() => {
      if (document.hidden || !$("#signed-out").hidden) return;
      warn("stale");
      htmx.trigger(live, "htmx:abort");
      connect();
    }, SILENCE_MS);
  }

  // An event source does not say why it was refused. Asking on while signed out would use up the address's allowance.
  async function reconnect(refused) {
    const answer = await fetch(live.getAttribute("hx-get"), { method: "HEAD" }).catch(() => null);
    if (source !== refused) return;
    warn(isSignIn(answer?.url) ? "signed-out" : "stale");
    if (!isSignIn(answer?.url)) connect();
  }

  // A browser has six connections to a host, so tabs in the background give theirs up.
  function connect() {
    source?.close();
    if (document.hidden) return;
    watchForSilence();
    const mine = (source = new EventSource(live.dataset.stream));
    mine.onmessage = refresh;
    mine.addEventListener("alive", () => live.classList.contains("htmx-request") || watchForSilence());
    mine.onerror = () => {
      setTimeout(() => {
        if (source !== mine || document.hidden || mine.readyState === EventSource.OPEN) return;
        if (mine.readyState === EventSource.CLOSED) reconnect(mine);
        else warn("stale");
      }, 3000);
    };
  }
  document.addEventListener("visibilitychange", connect);
  addEventListener("pagehide", () => source?.close());
  addEventListener("pageshow", connect);

  // The stream is about this request, so the call of the one decided before is watched by asking, for a minute.
  const watching = setInterval(() => $("[data-unfinished]") && !document.hidden && refresh(), 1000);
  setTimeout(() => clearInterval(watching), 60_000);
}
if ($("#live")) listen($("#live"));

function offerCopying(root) {
  for (const id of all("code[data-copy]", root)) {
    const button = Object.assign(document.createElement("button"), { type: "button", className: "copy", textContent: "Copy" });
    button.dataset.copy = id.dataset.copy;
    if (navigator.clipboard) id.after(button);
  }
}
offerCopying(document);

document.addEventListener("click", async ({ target }) => {
  for (const menu of all("details.menu[open]")) if (!menu.contains(target)) menu.open = false;
  if (target.matches("[data-shortcuts]")) $("#shortcuts").showModal();
  if (target.matches("button[data-copy]")) {
    await navigator.clipboard.writeText(target.dataset.copy);
    target.textContent = "Copied";
  }
});

// A double click must not start two runs, or send two signals.
document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!form.matches("[data-once]")) return;
  if (form.dataset.once) event.preventDefault();
  form.dataset.once = "sent";
});
addEventListener("pageshow", () => all("[data-once]").forEach((form) => (form.dataset.once = "")));

// One request's page gives way to the next, with its buttons in the same place. What was meant for the one before,
// such as a held key, a double click or keys typed ahead, must not decide it.
function guardArrival(form) {
  const ARRIVING_MS = 600;
  const buttons = all("button", form);
  let hasArrived = false;
  let hasClickedHere = false;
  buttons.forEach((button) => button.setAttribute("aria-disabled", "true"));
  setTimeout(() => {
    hasArrived = true;
    buttons.forEach((button) => button.removeAttribute("aria-disabled"));
  }, ARRIVING_MS);
  form.addEventListener("submit", (event) => hasArrived || event.preventDefault());
  form.addEventListener("click", (event) => {
    hasClickedHere ||= event.detail === 1;
    if (event.detail > 1 && !hasClickedHere) event.preventDefault();
  });
}
if ($("[data-working-through]") && $("#decision-form")) guardArrival($("#decision-form"));
$("#decision-form")?.addEventListener("keydown", (event) => {
  if (event.repeat && event.key !== "Tab" && event.target.matches("button")) event.preventDefault();
});

// Claiming, or posting to the discussion, loads the page again. What was typed for the decision is carried over, once.
function carryWords(form) {
  const key = `typed ${form.elements.digest.value}`;
  const areas = all("textarea", form);
  const kept = JSON.parse(sessionStorage.getItem(key) ?? "{}");
  sessionStorage.removeItem(key);
  for (const area of areas.filter((each) => kept[each.name] && !each.value)) {
    area.value = kept[area.name];
    area.closest("details")?.setAttribute("open", "");
  }
  document.addEventListener("submit", ({ target }) => {
    const typed = areas.filter((each) => each.value).map((each) => [each.name, each.value]);
    if (target === form || !target.closest("main") || !typed.length) return;
    sessionStorage.setItem(key, JSON.stringify(Object.fromEntries(typed)));
  });
}
try {
  if ($("#decision-form [name=digest]")) carryWords($("#decision-form"));
} catch {
  // A browser may refuse storage.
}

// No shortcut decides: `a` and `r` only lead to a button, which takes another key to press.
function shortcuts(switchedOn) {
  let goingTo = false;
  $("[data-shortcuts]").hidden = false;
  switchedOn.checked = localStorage.shortcuts !== "off";
  switchedOn.onchange = () => (localStorage.shortcuts = switchedOn.checked ? "on" : "off");

  function step(by) {
    const rows = all(".row-link");
    const here = rows.findIndex((row) => (row.closest("li") ?? row).contains(document.activeElement));
    rows[Math.max(0, Math.min(rows.length - 1, here + by))]?.focus();
  }
  function use(control) {
    control.focus();
    if (!control.matches("textarea")) control.click();
    if (control.matches("summary")) control.parentElement.querySelector("button, input:not([type=hidden])").focus();
  }
  // Not on the page of a bulk decision, where the way to the buttons leads past every request.
  const choice = (name) => $(`#decision-form:not(.together) button[value=${name}]`);
  const keys = {
    j: () => step(1),
    k: () => step(-1),
    "/": () => {
      $("#filters")?.setAttribute("open", "");
      $(".filters input")?.focus();
    },
    c: () => $("#id_comment")?.focus(),
    a: () => choice("approve")?.focus(),
    r: () => ($("#id_comment")?.value.trim() ? choice("reject") : $("#id_comment"))?.focus(),
    e: () => $("#edit")?.click(),
    x: () => document.activeElement.closest("li")?.querySelector("input[type=checkbox]")?.click(),
    n: () => $("#next-request")?.click(),
    g: () => (goingTo = true),
    "?": () => $("#shortcuts").showModal(),
  };
  document.addEventListener("keydown", (event) => {
    if (event.key === "Escape") all("details.menu[open]").forEach((menu) => (menu.open = false));
    // For a frame after a dialog closes, the focus is still inside it.
    const dialog = event.target.closest("dialog");
    const typing = dialog ? dialog.open : event.target.closest("input:not([type=checkbox]), textarea, select");
    if (event.key === "Escape" && !dialog && !event.isComposing) typing?.blur();
    if (!switchedOn.checked || typing || event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.repeat && !"jk".includes(event.key)) return;
    const control = all("[data-key]").find((each) => each.dataset.key === event.key);
    const go = () => all("[data-go]").find((link) => link.dataset.go === event.key)?.click();
    const act = goingTo ? go : control ? () => use(control) : keys[event.key];
    goingTo = false;
    if (!act) return;
    event.preventDefault();
    act();
  });
}
if ($("#shortcuts-on")) shortcuts($("#shortcuts-on"));
