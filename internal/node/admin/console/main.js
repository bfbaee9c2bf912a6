// Routing, refreshing, signing in and the keyboard. A view is a function of its
// place that returns a function which loads and draws it.

import { currentUser, signIn, signOut } from "./api.js";
import { ask, button, card, empty, facts, field, h, patch, refresh } from "./dom.js";
import { groupView } from "./group.js";
import { overview } from "./overview.js";
import { serversView } from "./servers.js";
import { deadLetterView, streamView } from "./stream.js";

const views = new Map([["stream", streamView], ["group", groupView], ["dead", deadLetterView], ["servers", serversView]]);
const refreshMs = 1000;
const $ = (selector) => document.querySelector(selector);
const main = $("main");

let draw;
let timer;
let latest = 0; // numbers the refreshes, so that a late answer is dropped

function route() {
  const [, name, query] = location.hash.match(/^#\/(\w*)\??(.*)/) ?? [];
  const params = new URLSearchParams(query);
  draw = (views.get(name) ?? overview)({ db: Number(params.get("db")) || 0, key: params.get("key") ?? "", name: params.get("name") ?? "" });
  for (const tab of document.querySelectorAll("header nav a")) {
    tab.ariaCurrent = (tab.hash === "#/servers") === (name === "servers") ? "page" : null;
  }
  main.replaceChildren();
  main.focus({ preventScroll: true });
  update();
}

async function update() {
  clearTimeout(timer);
  const turn = ++latest;
  const started = performance.now();
  let content, failure;
  try {
    content = await draw();
  } catch (error) {
    failure = error;
  }
  if (turn !== latest) return;
  if (failure?.status === 401) return requireSignIn();
  if (content) patch(main, h("main", {}, content));
  show(failure?.message, failure ? ["bad", "Not updating"] : ["good", "Live"]);
  // A server with very many streams is asked less often.
  if (!document.hidden) timer = setTimeout(update, Math.max(refreshMs, Math.min(5 * (performance.now() - started), 30e3)));
}

function show(problem, [tone, status]) {
  const say = (element, words) => element.textContent !== words && (element.textContent = words);
  $("#problem").hidden = !problem;
  say($("#problem"), problem ?? "");
  $("#status").className = tone;
  say($("#status"), status);
  say($("#account"), currentUser() ? `Sign out ${currentUser()}` : "Sign in");
  document.title = [$("h1")?.textContent, "Millrace"].filter(Boolean).join(" · ");
}

function requireSignIn() {
  sessionStorage.clear();
  main.replaceChildren(card("Sign in", button("Sign in", askToSignIn, { class: "primary" }),
    empty("This server has a password", "Sign in as you would with a Redis client.")));
  show(null, ["muted", "Signed out"]);
  if (!$("dialog")) askToSignIn();
}

function askToSignIn() {
  ask({
    title: "Sign in to Millrace",
    body: [
      h("p", { class: "muted" }, "You will see and do what this user's rights allow."),
      field("User", h("input", { name: "user", placeholder: "default", autocomplete: "username" })),
      field("Password", h("input", { name: "password", type: "password", autocomplete: "current-password", autofocus: true })),
    ],
    verb: "Sign in",
    async act(form) {
      await signIn(form.get("user"), form.get("password"));
      return `Signed in as ${currentUser()}`;
    },
  });
}

function switchTheme() {
  const root = document.documentElement.dataset;
  const dark = root.theme ? root.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem("theme", root.theme = dark ? "light" : "dark");
}

function moveInTable(step) {
  const rows = [...main.querySelectorAll("tbody tr, .entry")].filter((row) => row.querySelector("a, button"));
  const at = rows.findIndex((row) => row.contains(document.activeElement));
  rows[Math.max(at + step, 0)]?.querySelector("a, button").focus();
}

const press = (key) => () => $(`[data-key="${key}"]`)?.click();

const shortcuts = new Map([
  ["o", ["Overview", () => (location.hash = "#/")]],
  ["s", ["Servers", () => (location.hash = "#/servers")]],
  ["/", ["Filter the overview", () => $("[type=search]")?.focus()]],
  ["j", ["Next row", () => moveInTable(1)]],
  ["k", ["Previous row", () => moveInTable(-1)]],
  ["[", ["Previous page", press("[")]],
  ["]", ["Next page", press("]")]],
  ["l", ["Pause or resume the live tail", press("l")]],
  ["t", ["Light or dark", switchTheme]],
  ["?", ["This list", listShortcuts]],
]);

function listShortcuts() {
  ask({ title: "Keyboard shortcuts", body: facts(...[...shortcuts].map(([key, [purpose]]) => [purpose, h("kbd", {}, key)])) });
}

addEventListener("keydown", (event) => {
  const typing = event.target.matches?.("input, textarea");
  if (event.ctrlKey || event.metaKey || event.altKey || typing || $("dialog") || !shortcuts.has(event.key)) return;
  event.preventDefault();
  shortcuts.get(event.key)[1]();
});
addEventListener("hashchange", route);
addEventListener("refresh", update);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
$("#theme").onclick = switchTheme;
$("#keys").onclick = listShortcuts;
$("#account").onclick = () => (currentUser() ? signOut().finally(() => location.reload()) : askToSignIn());
if (localStorage.getItem("theme")) document.documentElement.dataset.theme = localStorage.getItem("theme");
route();
