// Usage: node bullmq-kill.mjs PORT
// Adds and works on jobs without pause. At each line "kill" the caller kills the server and starts it again.
// Every job that `add` confirmed must end up completed, with its own result.
import assert from 'node:assert/strict';
import { writeSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { Queue, Worker } from 'bullmq';
import { Redis } from 'ioredis';

const KILLS = 5;
const JOBS_BETWEEN_KILLS = 150;
const connection = { host: '127.0.0.1', port: Number(process.argv[2]), retryStrategy: () => 20 };
const ignore = () => {}; // connections are meant to break here

async function main() {
  const client = new Redis(connection).on('error', ignore);
  const queue = new Queue('work', { connection: client }).on('error', ignore);
  // A job whose hand-over was cut off comes back when its lock runs out.
  const recovery = { lockDuration: 1000, stalledInterval: 300, maxStalledCount: 1000, runRetryDelay: 50, drainDelay: 1 };
  new Worker('work', async (job) => job.data.n * 2, { connection, concurrency: 8, ...recovery }).on('error', ignore);

  const confirmed = new Map();
  let [next, kills, sinceKill, serverIsUp] = [0, 0, 0, true];
  client.on('ready', () => ([serverIsUp, sinceKill] = [true, 0]));
  const produce = async () => {
    while (kills < KILLS || !serverIsUp) {
      const n = next++;
      const options = [{}, { priority: 1 + (n % 7) }, { delay: 30 }][n % 3];
      const job = await queue.add('double', { n }, options).catch(() => sleep(10));
      if (!job) continue;
      assert.ok(!confirmed.has(job.id), `two jobs got the ID ${job.id}`);
      confirmed.set(job.id, n);
      if (serverIsUp && kills < KILLS && ++sinceKill >= JOBS_BETWEEN_KILLS) {
        [serverIsUp, kills] = [false, kills + 1];
        writeSync(1, 'kill\n');
      }
    }
  };
  await Promise.all([produce(), produce(), produce(), produce()]);

  for (const [id, n] of confirmed) {
    for (let state; (state = await queue.getJobState(id)) !== 'completed'; await sleep(20)) {
      assert.ok(state !== 'unknown' && state !== 'failed', `job ${id} is ${state}`);
    }
    assert.equal((await queue.getJob(id)).returnvalue, n * 2, `the result of job ${id}`);
  }
}

main().then(
  () => (writeSync(1, 'ok bullmq-kill\n'), process.exit(0)),
  (error) => (writeSync(1, `FAIL bullmq-kill: ${error.message.replace(/\s+/g, ' ')}\n`), process.exit(1)),
);
