// A group: its consumers, pending entries and policy.

import { attempt, run } from "./api.js";
import { queueCharts } from "./chart.js";
import { ask, badge, button, card, columns, empty, facts, h, heading, link, note, table, tiles } from "./dom.js";
import { fields, Pager } from "./entries.js";
import { count, duration, text } from "./format.js";
import { historyOf } from "./overview.js";
import { breadcrumb } from "./stream.js";

const maxConsumers = 100;

function acknowledge({ db, key, name }, id) {
  ask({
    title: "Acknowledge this entry?",
    body: h("p", {}, `${id} will count as done, and ${text(name)} will not get it again. This cannot be undone.`),
    verb: "Acknowledge",
    danger: true,
    act: async () => ((await run(db, ["XACK", key, name, id]))[0] ? `Acknowledged ${id}` : `${id} was no longer pending`),
  });
}

function release({ db, key, name }, id) {
  ask({
    title: "Release this entry?",
    body: h("p", {}, `${id} will be taken from its consumer, for another to get. This delivery will not count against it. If the consumer is still at work, the entry may be handled twice.`),
    verb: "Release",
    act: async () => ((await run(db, ["XNACK", key, name, "SILENT", "IDS", 1, id]))[0] ? `Released ${id}` : `${id} was no longer pending`),
  });
}

async function inspect({ db, key }, id) {
  const body = await run(db, ["XRANGE", key, id, id]).then(
    ([[found]]) => (found ? fields(found[1]) : h("p", {}, "The entry has been deleted or trimmed.")),
    (error) => h("p", { class: "bad" }, error.message));
  ask({ title: `Entry ${id}`, body });
}

const pendingColumns = (place) => [
  ["ID", ([id]) => h("code", {}, id)],
  ["Consumer", ([, owner]) => (owner ? text(owner) : badge("muted", "Released"))],
  ["Since delivery", ([, , idle]) => (idle < 0 ? "–" : duration(idle)), "number"],
  ["Deliveries", ([, , , deliveries]) => (deliveries > 2 ** 53 ? "Fatal" : count(deliveries)), "number"],
  ["Actions", ([id]) => [
    button("View", () => inspect(place, id)),
    button("Release", () => release(place, id)),
    button("Acknowledge", () => acknowledge(place, id)),
  ], "number"],
];

const consumerColumns = [
  ["Consumer", (c) => text(c.name)],
  ["Pending", (c) => count(c.pending), "number"],
  ["Last seen", (c) => `${duration(c.idle)} ago`, "number"],
  ["Last given work", (c) => (c.inactive < 0 ? "Never" : `${duration(c.inactive)} ago`), "number"],
];

function policyCard(policy) {
  if (policy.error) return card("Policy", [], empty("Not available", text(policy.error)));
  if (!policy.ackwait && !policy.maxpending && !policy.consumerttl && !policy.deadletter) {
    return card("Policy", [], empty("No policy", "An entry stays pending until a worker claims it. To have it redelivered:", "XGROUP CONFIG key group ACKWAIT 30000 MAXDELIVER 5"));
  }
  const orOff = (value, show) => (value ? show(value) : "Off");
  return card("Policy", [],
    facts(
      ["Redeliver after", orOff(policy.ackwait, duration)],
      ["Backoff", orOff(policy.backoff, (factor) => `× ${factor}, up to ${duration(policy["backoff-max"])}`)],
      ["Most deliveries", orOff(policy.maxdeliver, count)],
      ["Dead letters go to", orOff(policy.deadletter, text)],
      ["Most pending", orOff(policy.maxpending, count)],
      ["Remove silent consumers after", orOff(policy.consumerttl, duration)]),
    policy["dead-letter-error"] && h("p", { class: "note bad" }, `Dead letters cannot be written: ${text(policy["dead-letter-error"])}`),
    policy["retention-held"] > 0 && note(`Entries kept past the stream's retention for this group: ${count(policy["retention-held"])}`));
}

export function groupView(place) {
  const { db, key, name } = place;
  const pager = new Pager();
  const history = historyOf(place);

  return async () => {
    const [groups, consumers] = await run(db, ["XINFO", "GROUPS", key], ["XINFO", "CONSUMERS", key, name]);
    const [policy] = await attempt(db, ["XGROUP", "CONFIG", key, name]);
    const pending = await pager.load(async (n) => (await run(db, ["XPENDING", key, name, pager.start("-"), "+", n]))[0]);
    const [dead] = policy.deadletter ? await attempt(db, ["XLEN", policy.deadletter]) : [];
    const group = groups.find((g) => g.name === name);
    const { acknowledged = 0, delivered } = policy;
    history.add({ added: group["entries-read"] + group.lag, acknowledged, delivered, lag: group.lag, pending: group.pending });
    if (consumers.length > maxConsumers) consumers.sort((a, b) => b.pending - a.pending);
    return [
      heading(breadcrumb(db, link("stream", { db, key }, text(key)), "Group"), text(name)),
      tiles(
        ["Unread", count(group.lag), "not yet delivered"],
        ["Pending", count(group.pending), "delivered, not acknowledged"],
        ["Acknowledged", count(policy.acknowledged), `of ${count(policy.delivered)} deliveries`],
        ["Redelivered", count(policy.redelivered), `${count(policy["trimmed-unread"])} trimmed unread`],
        ["Dead letters", dead >= 0 ? count(dead) : "–",
          policy.deadletter ? link("dead", { db, key: policy.deadletter }, "Open dead letters") : "not set up", dead > 0 && "bad"]),
      columns(queueCharts(history)),
      columns(
        card("Consumers", [],
          table(consumers.slice(0, maxConsumers), consumerColumns, empty("No consumers", "A worker joins by reading.", "XREADGROUP GROUP group worker-1 STREAMS key >")),
          consumers.length > maxConsumers && note(`Showing the busiest ${maxConsumers} of ${count(consumers.length)}.`)),
        policyCard(policy)),
      card("Pending entries, oldest first", pager.buttons("Older", "Newer"),
        table(pending, pendingColumns(place), empty("Nothing is pending", "Every entry that was delivered has been settled."))),
    ];
  };
}
