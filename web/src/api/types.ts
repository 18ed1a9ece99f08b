import type { components, paths } from "./schema";

export type Schemas = components["schemas"];
export type Agent = Schemas["AgentRow"];
export type Ask = Schemas["Ask"];
export type Delivery = Schemas["Delivery"];
export type InboxRow = Schemas["InboxRow"];
export type Item = Schemas["Item"];
export type ItemOf<Kind> = Extract<Item, { kind: Kind }>;
export type Job = Schemas["JobInfo"];
export type Prompt = Schemas["PromptInput"];
export type Task = Schemas["TaskInfo"];
export type Thread = Schemas["ThreadInfo"];

export type CommandType = Schemas["RequestInput"]["type"];
export type Fields<Type> = Omit<Extract<Schemas["RequestInput"], { type: Type }>, "id" | "type">;

type Json<Reply> = { get: { responses: { 200: { content: { "application/json": Reply } } } } };
export type Readable = { [Path in keyof paths]: paths[Path] extends Json<unknown> ? Path : never }[keyof paths];
export type Read<Path extends Readable> = paths[Path] extends Json<infer Reply> ? Reply : never;
