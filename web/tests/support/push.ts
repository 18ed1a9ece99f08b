import { createECDH, createPublicKey, randomBytes, verify } from "node:crypto";
import { once } from "node:events";
import type { IncomingMessage, ServerResponse } from "node:http";
import { createServer } from "node:https";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";
import { decrypt } from "http_ece";
import type { Room } from "./room";

const NEW_CERTIFICATE = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1";

/** Stands in for a browser's push service, under a certificate that only the room trusts. */
export async function pushService(room: Room) {
  await room.run(
    "sh",
    "-ec",
    `cd ..
    ${NEW_CERTIFICATE} -subj /CN=root -keyout root.key -out root.pem
    ${NEW_CERTIFICATE} -subj /CN=push -keyout push.key -out push.pem -CA root.pem -CAkey root.key \
      -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE`,
  );
  room.env.SSL_CERT_FILE = `${room.dir}/root.pem`;
  const server = createServer({ key: room.read("../push.key"), cert: room.read("../push.pem") });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const [privateKey, authSecret] = [createECDH("prime256v1"), randomBytes(16)];
  const origin = `https://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return {
    origin,
    subscription: {
      endpoint: `${origin}/device`,
      keys: { p256dh: privateKey.generateKeys("base64url"), auth: authSecret.toString("base64url") },
    },
    async next() {
      const [request, response] = (await once(server, "request")) as [IncomingMessage, ServerResponse];
      const text = decrypt(await buffer(request), { version: "aes128gcm", privateKey, authSecret }).toString();
      response.writeHead(201).end();
      return { text, authorization: request.headers.authorization ?? "" };
    },
    close: () => server.close().closeAllConnections(),
  };
}

/** The claims of a VAPID header, if this key has signed them. */
export function verifiedClaims(authorization: string, publicKey: string) {
  const [, signed = "", claims = "", signature = ""] = /t=([\w-]+\.([\w-]+))\.([\w-]+)/.exec(authorization) ?? [];
  const point = Buffer.from(publicKey, "base64url");
  const key = createPublicKey({
    format: "jwk",
    key: { kty: "EC", crv: "P-256", x: point.toString("base64url", 1, 33), y: point.toString("base64url", 33) },
  });
  const isSigned = verify(
    "sha256",
    Buffer.from(signed),
    { key, dsaEncoding: "ieee-p1363" },
    Buffer.from(signature, "base64url"),
  );
  return isSigned ? (JSON.parse(Buffer.from(claims, "base64url").toString()) as unknown) : undefined;
}
