import { stored } from "../state/stored";
import type { CommandType, Fields, Read, Readable, Schemas } from "./types";

export const token = stored<string | null>("token", null);

const RESEND_DELAYS_MS = [200, 500, 1000, 2000, 4000];
const UNREACHABLE = 0;

export class ApiError extends Error {
  constructor(
    message: string,
    readonly status: number,
    readonly hint?: string | null,
  ) {
    super(message);
  }

  get isPassing() {
    return [UNREACHABLE, 502, 503, 504].includes(this.status);
  }
}

function unreachable(): never {
  throw new ApiError("Segue cannot be reached", UNREACHABLE, "Check that `segue ui` is still running.");
}

export async function request(path: string, init: RequestInit = {}) {
  const used = token.peek();
  const headers = { "content-type": "application/json", ...(used && { authorization: `Bearer ${used}` }) };
  const response = await fetch(path, { ...init, headers }).catch(unreachable);
  if (response.ok) return response;
  // A wrong pairing code says nothing about the token.
  if (response.status === 401 && path !== "/api/pair" && token.peek() === used) token.value = null;
  const { error } = (await response.json().catch(() => ({}))) as { error?: Schemas["Error"] };
  throw new ApiError(
    error?.message ?? `The request failed with status ${response.status}`,
    response.status,
    error?.hint,
  );
}

type Parameters = Record<string, string | number | boolean | undefined>;

/** A parameter fills its place in the path if it has one, and otherwise goes in the query. */
export function address(path: string, parameters: Parameters) {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(parameters)) {
    if (value === undefined) continue;
    if (path.includes(`{${name}}`)) path = path.replace(`{${name}}`, encodeURIComponent(value));
    else query.set(name, String(value));
  }
  return `${path}?${query}`;
}

export async function get<Path extends Readable>(path: Path, parameters: Parameters = {}) {
  const response = await request(address(path, parameters));
  return (await response.json().catch(unreachable)) as Read<Path>;
}

export async function post<Reply>(path: string, body: unknown, signal?: AbortSignal) {
  const response = await request(path, { method: "POST", body: JSON.stringify(body), signal });
  return (await response.json().catch(unreachable)) as Reply;
}

/** For a command that would be out of date if it were sent again later. */
export function commandOnce<Type extends CommandType>(
  type: Type,
  fields: Fields<Type>,
  { id = crypto.randomUUID(), signal }: { id?: string; signal?: AbortSignal } = {},
) {
  return post<Schemas["Replies"][Type]>("/api/commands", { ...fields, type, id }, signal);
}

/** Its id makes a command safe to send again when the answer is lost. */
export async function command<Type extends CommandType>(
  type: Type,
  fields: Fields<Type>,
  id: string = crypto.randomUUID(),
) {
  const send = () => commandOnce(type, fields, { id });
  for (const delay of RESEND_DELAYS_MS) {
    try {
      return await send();
    } catch (error) {
      if (!(error instanceof ApiError && error.isPassing)) throw error;
      await new Promise((resolve) => setTimeout(resolve, delay));
    }
  }
  return send();
}
