// A worker for the stream "orders". Run as many as you like: each entry goes to one.
//
//   npm install redis
//   node worker.mjs [redis://127.0.0.1:6379]
//   redis-cli XADD orders '*' item book
import { hostname } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { createClient, ErrorReply } from "redis";

const stream = "orders";
const group = "pack";

async function pack(order) {
  if (order.item === undefined) throw new Error("the order has no item");
  console.log("packed", order.item);
}

async function joinGroup(client) {
  await client.xGroupCreate(stream, group, "0", { MKSTREAM: true }).catch((error) => {
    if (!error.message.startsWith("BUSYGROUP")) throw error;
  });
  // The server redelivers what is not acknowledged in 30 s, and gives up after five tries.
  await client.sendCommand(["XGROUP", "CONFIG", stream, group, "ACKWAIT", "30000", "MAXDELIVER", "5"]);
}

async function work(client, name) {
  const reply = await client.xReadGroup(group, name, { key: stream, id: ">" }, { COUNT: 10, BLOCK: 2000 });
  for (const { id, message } of reply?.[0].messages ?? []) {
    try {
      await pack(message);
    } catch (error) {
      console.log("failed", id, error.message); // unacknowledged, it comes again
      continue;
    }
    await client.xAck(stream, group, id);
  }
}

const client = createClient({ url: process.argv[2] ?? "redis://127.0.0.1:6379" });
client.on("error", (error) => console.error("reconnecting:", error.message));
await client.connect();
await joinGroup(client);
for (;;) {
  try {
    await work(client, `${hostname()}-${process.pid}`);
  } catch (error) {
    if (error instanceof ErrorReply) throw error;
    await sleep(1000); // the client reconnects by itself
  }
}
