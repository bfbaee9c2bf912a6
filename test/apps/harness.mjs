// What the Node.js programs share: the server's address, and one line that says how they ended.
import { randomUUID } from 'node:crypto';
import { writeSync } from 'node:fs';
import { basename } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';

export const host = '127.0.0.1';
export const port = Number(process.argv[2]);
export const run = randomUUID().slice(0, 8); // keys are unique per run, so the server need not be empty

const name = basename(process.argv[1], '.mjs');
let step = 'connect';

// begin names the step that a failure will be blamed on.
export function begin(next) {
  step = next;
}

export function finish(error) {
  const reason = error && String(error.message || error.code || error).replace(/\s+/g, ' ').slice(0, 400);
  writeSync(1, error ? `FAIL ${name}: ${step}: ${reason}\n` : `ok ${name}\n`);
  process.exit(error ? 1 : 0);
}

export async function until(condition) {
  while (!(await condition())) await sleep(10);
}

if (!Number.isInteger(port) || port < 1 || port > 65535) finish('the first argument must be a port');
process.on('uncaughtException', finish);
process.on('unhandledRejection', finish);
setTimeout(() => finish('timed out'), 120000);
