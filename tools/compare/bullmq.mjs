// Usage: node bullmq.mjs PORT CLIENTS SIZE MILLISECONDS
// CLIENTS producers call add() on one Queue, while a second process runs a Worker of that concurrency.
// The program warms up, prints "ready", waits for its input to end, measures, and prints the result as JSON.
import assert from 'node:assert/strict';
import { fork } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { Queue, Worker } from 'bullmq';

const [port, clients, size, milliseconds] = process.argv.slice(2).map(Number);
const connection = { host: '127.0.0.1', port, retryStrategy: () => null };
const WARM_UP_JOBS = 5000; // lets Node.js compile its hot code, and the server load the scripts

function fail(error) {
  console.error(error);
  process.exit(1);
}

// work answers each number that it is sent once that many jobs have completed, each of them once.
function work() {
  const completed = new Set();
  let awaited;
  const report = () => completed.size === awaited && process.send(awaited);
  const worker = new Worker('bench', async (job) => job.data.n, { connection, concurrency: clients });
  worker.on('completed', (job, n) => {
    if (job.id !== String(n + 1) || completed.has(n)) fail(`job ${job.id}, number ${n}, is the wrong one or completed twice`);
    completed.add(n);
    report();
  });
  for (const event of ['error', 'failed', 'stalled']) worker.on(event, (...details) => fail([event, details]));
  process.on('message', (total) => {
    awaited = total;
    report();
  });
  process.on('disconnect', () => process.exit());
}

async function produce() {
  const worker = fork(process.argv[1], process.argv.slice(2)).on('exit', () => fail('the worker ended'));
  const queue = new Queue('bench', { connection, defaultJobOptions: { removeOnComplete: true } }).on('error', fail);
  const payloadSize = Math.max(size - JSON.stringify({ n: 10000, payload: '' }).length, 0);
  const payloads = randomBytes((1 << 19) + payloadSize).toString('hex');
  let added = 0;

  // run adds jobs while more() holds, waits until all have completed, and returns how long each add() took.
  async function run(more) {
    const latencies = [];
    const producer = async () => {
      while (more()) {
        const n = added++;
        const start = (n * payloadSize) % (1 << 20);
        const began = performance.now();
        await queue.add('job', { n, payload: payloads.slice(start, start + payloadSize) });
        latencies.push(performance.now() - began);
      }
    };
    await Promise.all(Array.from({ length: clients }, producer));
    worker.send(added);
    await once(worker, 'message');
    return latencies;
  }

  await run(() => added < WARM_UP_JOBS);
  console.log('ready');
  await text(process.stdin);
  const began = performance.now();
  const latencies = await run(() => performance.now() - began < milliseconds);
  const seconds = (performance.now() - began) / 1000;

  for (const [state, count] of Object.entries(await queue.getJobCounts())) assert.equal(count, 0, `${count} jobs are ${state}`);
  const sorted = Float64Array.from(latencies).sort();
  const quantile = (q) => Math.round(sorted[Math.ceil(q * sorted.length) - 1] * 1e6);
  const latency = { p50_ns: quantile(0.5), p99_ns: quantile(0.99), p99_9_ns: quantile(0.999), max_ns: quantile(1) };
  console.log(JSON.stringify({ operations: sorted.length, seconds, per_second: sorted.length / seconds, latency }));
  process.exit();
}

if (process.send) work();
else await produce();
