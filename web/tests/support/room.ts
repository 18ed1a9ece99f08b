import { execFile, spawn, type ChildProcess } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { promisify } from "node:util";
import { onPath } from "./browser";

/** A Segue of its own: a home, a git project and a listener, with none of the machine's agents or settings. */
export class Room {
  readonly dir = realpathSync(mkdtempSync("/tmp/sw-"));
  readonly project = join(this.dir, "shop");
  readonly env: NodeJS.ProcessEnv = {
    HOME: this.dir,
    SEGUE_HOME: join(this.dir, "home"),
    PATH: `${this.dir}/bin:/usr/bin:/bin`,
  };
  origin = "";
  private listener?: ChildProcess;

  constructor(readonly binary = resolve(process.env.SEGUE_BIN ?? "../target/debug/segue")) {
    mkdirSync(this.project);
    mkdirSync(join(this.dir, "bin"));
    symlinkSync(onPath("git"), join(this.dir, "bin/git"));
  }

  async run(program: string, ...args: string[]) {
    const running = promisify(execFile)(program, args, { cwd: this.project, env: this.env, maxBuffer: Infinity });
    running.child.stdin?.end();
    return (await running).stdout.trim();
  }

  segue(...args: string[]) {
    return this.run(this.binary, ...args);
  }

  write(name: string, text = "") {
    writeFileSync(resolve(this.project, name), text);
  }

  read(name: string) {
    return readFileSync(resolve(this.project, name), "utf8");
  }

  commit() {
    return this.run(
      "sh",
      "-c",
      "git init -q && git add . && git -c user.name=Test -c user.email=test@example.com commit -qm start --allow-empty",
    );
  }

  /** Without steps, it plays a prompt that is a script, and repeats any other. */
  addAgent(name: string, steps?: unknown[], profile = {}) {
    return this.segue(
      "agents",
      "add",
      name,
      "--",
      this.binary,
      "scripted-agent",
      JSON.stringify({ on: steps && { "session/prompt": steps }, ...profile }),
    );
  }

  /** Starts a turn as from a terminal, and gives its thread's id. */
  start(agent: string, prompt: string, ...flags: string[]) {
    return this.segue("run", "--detach", "-a", agent, ...flags, prompt);
  }

  /** Serves the app, on the same port as before if it has, and gives the link that signs in. */
  async listen() {
    const port = this.origin ? new URL(this.origin).port : "0";
    const listener = spawn(this.binary, ["ui", "--no-open", "--listen", port], { cwd: this.project, env: this.env });
    this.listener = listener;
    let complaints = "";
    listener.stderr.on("data", (text: Buffer) => (complaints += text.toString()));
    for await (const link of createInterface(listener.stdout)) {
      this.origin = new URL(link).origin;
      return link;
    }
    throw new Error(`The listener did not start: ${complaints}`);
  }

  async killListener() {
    if (this.listener?.kill("SIGKILL")) await once(this.listener, "exit");
  }

  async killDaemon() {
    process.kill((JSON.parse(await this.segue("daemon", "status", "--json")) as { pid: number }).pid, "SIGKILL");
  }

  async close() {
    await this.killListener();
    await this.segue("daemon", "stop");
    rmSync(this.dir, { recursive: true, force: true, maxRetries: 5 });
  }
}
