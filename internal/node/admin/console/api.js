// Requests to the server. Keys, names and values travel as byte strings: one
// character for each byte. format.js turns them into what people read.

import { text } from "./format.js";

export class RequestError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export const currentUser = () => sessionStorage.getItem("user");

export async function post(path, body = {}) {
  const headers = { "Content-Type": "application/json" };
  const token = sessionStorage.getItem("token");
  if (token) headers.Authorization = `Bearer ${token}`;
  const response = await fetch(`api/${path}`, { method: "POST", headers, body: JSON.stringify(body) }).catch(() => {
    throw new RequestError("The server does not answer.", 0);
  });
  if (!response.ok) throw new RequestError((await response.text()).trim(), response.status);
  return response.json();
}

// attempt runs commands in order. One that fails gives {error}.
export const attempt = (db, ...commands) => post("commands", { db, commands: commands.map((args) => args.map(String)) });

// run is attempt, but throws the first error.
export async function run(db, ...commands) {
  const replies = await attempt(db, ...commands);
  const failed = replies.find((reply) => reply?.error);
  if (failed) throw new RequestError(text(failed.error), 200);
  return replies;
}

export async function signIn(user, password) {
  const { token } = await post("sign-in", { user, password });
  sessionStorage.setItem("token", token);
  sessionStorage.setItem("user", user || "default");
}

export const signOut = () => post("sign-out").finally(() => sessionStorage.clear());
