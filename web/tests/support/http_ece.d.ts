declare module "http_ece" {
  export function decrypt(
    body: Buffer,
    keys: { version: string; privateKey: import("node:crypto").ECDH; authSecret: Buffer },
  ): Buffer;
}
