type Value = string | boolean | string[] | { [key: string]: Value };

/** An inline TOML value. Only a table is written otherwise than in JSON. */
export function stringify(value: Value): string {
  if (typeof value !== "object" || Array.isArray(value)) return JSON.stringify(value);
  return `{ ${Object.entries(value)
    .map(([key, inner]) => `${JSON.stringify(key)} = ${stringify(inner)}`)
    .join(", ")} }`;
}
