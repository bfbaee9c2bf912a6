// A stream's entries, and the same as dead letters.

import { attempt, run } from "./api.js";
import { ask, button, card, empty, h, heading, link, refresh, table, tiles } from "./dom.js";
import { addEntry, entry, Pager } from "./entries.js";
import { count, duration, plural, size, text } from "./format.js";

const trailer = ["millrace-stream", "millrace-group", "millrace-id", "millrace-deliveries"];

// originOf returns where a dead letter came from, or null for another entry.
function originOf(words) {
  const end = words.slice(-8);
  return words.length > 8 && trailer.every((name, i) => end[2 * i] === name)
    ? { key: end[1], name: end[3], id: end[5], deliveries: end[7] }
    : null;
}

function retention(settings) {
  if (settings.error) return "–";
  const { maxage, maxlen, maxbytes } = settings;
  return [maxage && duration(maxage), maxlen && count(maxlen), maxbytes && size(maxbytes)].filter(Boolean).join(", ") || "Unlimited";
}

export const breadcrumb = (db, ...rest) => [h("a", { href: "#/" }, "Overview"), db > 0 && ` / db ${db}`, rest.map((part) => [" / ", part])];

export function streamView(place) {
  const { db, key } = place;
  const pager = new Pager();
  let pausedAt = null; // the newest entry shown, while the tail is not followed

  return async () => {
    const [length, groups, settings, scheduled] = await attempt(db,
      ["XLEN", key], ["XINFO", "GROUPS", key], ["XCFGGET", key], ["XSCHEDULED", key, "COUNT", 0]);
    const entries = await pager.load(async (n) => (await run(db, ["XREVRANGE", key, pager.start(pausedAt ?? "+"), "-", "COUNT", n]))[0]);
    const live = !pausedAt && pager.starts.length === 0;
    const toggle = () => {
      pausedAt = live ? entries[0]?.[0] ?? "0-1" : null;
      pager.starts = [];
      refresh();
    };
    return [
      heading(breadcrumb(db, "Stream"), text(key),
        entries.some(([, words]) => originOf(words)) && link("dead", place, "View as dead letters"),
        button("Add entry", () => addEntry(place), { class: "primary" })),
      tiles(
        ["Entries", length.error ? "–" : count(length), "in the stream now"],
        ["Groups", count(groups.length), "reading it"],
        ["Scheduled", count(scheduled[0]), "to be added later"],
        ["Retention", retention(settings), "limit for trimming"]),
      groups.length > 0 && card("Groups", [], table(groups, [
        ["Group", (g) => link("group", { db, key, name: g.name }, text(g.name))],
        ["Last delivered", (g) => h("code", {}, g["last-delivered-id"])],
        ["Unread", (g) => count(g.lag), "number"],
        ["Pending", (g) => count(g.pending), "number"],
        ["Consumers", (g) => count(g.consumers), "number"],
      ])),
      card("Entries, newest first",
        [button(live ? "Pause live tail" : "Resume live tail", toggle, { "aria-pressed": String(live), "data-key": "l" }), pager.buttons("Newer", "Older")],
        entries.length > 0 ? entries.map(([id, words]) => entry(id, words))
          : empty(/no such key/.test(groups.error) ? "No such stream" : "No entries", "New entries appear here as they are added.")),
    ];
  };
}

function redrive({ db, key }, n) {
  ask({
    title: n === 1 ? "Redrive the oldest dead letter?" : `Redrive ${plural(n, "dead letter")}?`,
    body: h("p", {}, `Each goes back to the group that failed it, with a fresh delivery count, and leaves ${text(key)}. One whose stream or group is gone stays.`),
    verb: "Redrive",
    async act() {
      let moved = 0;
      while (moved < n) { // one call moves a bounded amount
        const [more] = await run(db, ["XREDRIVE", key, "COUNT", Math.min(n - moved, 1000)]);
        if (more === 0) break;
        moved += more;
      }
      return `Redrove ${plural(moved, "dead letter")}`;
    },
  });
}

function discard({ db, key }, id) {
  ask({
    title: "Discard this dead letter?",
    body: h("p", {}, `${id} will be deleted from ${text(key)}. This cannot be undone.`),
    verb: "Discard",
    danger: true,
    act: async () => ((await run(db, ["XDEL", key, id]))[0] ? `Discarded ${id}` : `${id} was already gone`),
  });
}

function deadLetter(place, [id, words]) {
  const origin = originOf(words);
  const details = origin && [
    h("small", {}, "Failed by ", link("group", { ...origin, db: place.db }, text(origin.name))),
    h("small", {}, "From ", link("stream", { db: place.db, key: origin.key }, text(origin.key))),
    h("small", {}, `As ${text(origin.id)}`),
    h("small", {}, `Deliveries: ${text(origin.deliveries)}`),
  ];
  return entry(id, origin ? words.slice(0, -8) : words, details, button("Discard", () => discard(place, id)));
}

export function deadLetterView(place) {
  const { db, key } = place;
  const pager = new Pager();
  return async () => {
    const [length] = await run(db, ["XLEN", key]);
    const letters = await pager.load(async (n) => (await run(db, ["XRANGE", key, pager.start("-"), "+", "COUNT", n]))[0]);
    return [
      heading(breadcrumb(db, "Dead letters"), text(key),
        button("Redrive oldest", () => redrive(place, 1), { disabled: length === 0 }),
        button("Redrive all", () => redrive(place, length), { class: "primary", disabled: length === 0 })),
      card(`${plural(length, "dead letter")}, oldest first`, pager.buttons("Older", "Newer"),
        letters.length > 0 ? letters.map((letter) => deadLetter(place, letter))
          : empty("No dead letters", "An entry lands here when its last delivery runs out, or on XNACK FATAL.")),
    ];
  };
}
